package lab

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"sync"
	"time"
)

// CA is a throwaway certificate authority.
type CA struct {
	root *x509.Certificate
	key  *ecdsa.PrivateKey

	mu     sync.Mutex
	issued map[string]*tls.Certificate
}

// NewCA returns an authority with a new key.
func NewCA() (*CA, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	root := template("Postern lab " + rand.Text()[:8]) // Authorities are told apart by name.
	root.IsCA, root.BasicConstraintsValid, root.KeyUsage = true, true, x509.KeyUsageCertSign
	der, err := x509.CreateCertificate(rand.Reader, root, root, key.Public(), key)
	if err != nil {
		return nil, err
	}
	root, err = x509.ParseCertificate(der)
	return &CA{root: root, key: key, issued: map[string]*tls.Certificate{}}, err
}

// template is valid since before 2000, when simulated clocks start.
func template(name string) *x509.Certificate {
	return &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Date(1999, time.January, 1, 0, 0, 0, 0, time.UTC), NotAfter: time.Now().AddDate(2, 0, 0),
	}
}

// PEM returns the root certificate, as POSTERN_CA_FILE wants it.
func (ca *CA) PEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.root.Raw})
}

// Pool returns a pool that trusts this authority alone.
func (ca *CA) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca.root)
	return pool
}

// Issue returns a certificate for a server or a client of that name.
func (ca *CA) Issue(name string) (*tls.Certificate, error) {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if certificate := ca.issued[name]; certificate != nil {
		return certificate, nil
	}
	certificate, err := ca.IssueWith(func(leaf *x509.Certificate) { leaf.DNSNames = []string{name} })
	if err != nil {
		return nil, err
	}
	if len(ca.issued) == maxRecords {
		clear(ca.issued)
	}
	ca.issued[name] = certificate
	return certificate, nil
}

// IssueWith returns a new certificate, to which fill gives its names.
func (ca *CA) IssueWith(fill func(leaf *x509.Certificate)) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	leaf := template("Postern lab host")
	leaf.KeyUsage = x509.KeyUsageDigitalSignature
	leaf.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
	fill(leaf)
	der, err := x509.CreateCertificate(rand.Reader, leaf, ca.root, key.Public(), ca.key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

// ServerTLS returns a configuration that has a certificate for every name.
func (ca *CA) ServerTLS() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS12,
		GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			return ca.Issue(hello.ServerName)
		},
	}
}
