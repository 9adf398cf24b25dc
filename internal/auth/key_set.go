package auth

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
)

const (
	// maxIssuerKeys bounds the signatures that a token with no key id is checked against.
	maxIssuerKeys = 256
	// minRSABits is the least that crypto/rsa verifies with.
	minRSABits = 1024
)

type keySet struct {
	document []byte
	keys     []issuerKey
	// unusable are kept only to explain a refusal.
	unusable []issuerKey
}

// issuerKey has either a public key or a fault.
type issuerKey struct {
	id, algorithm string
	public        crypto.PublicKey
	fault         error
}

// parseKeySet passes over the keys that it cannot use, as RFC 7517, section 5, asks, and keeps the reason for each.
func parseKeySet(document []byte) (*keySet, error) {
	var listed struct {
		Keys []json.RawMessage `json:"keys"`
	}
	err := json.Unmarshal(bytes.TrimPrefix(document, []byte("\uFEFF")), &listed)
	if err != nil {
		return nil, errors.New(`is not a JWKS, which is {"keys": [...]}`)
	}
	set := &keySet{document: document}
	for _, entry := range listed.Keys {
		if key := parseKey(entry); key.fault == nil {
			set.keys = append(set.keys, key)
		} else if len(set.unusable) < maxIssuerKeys {
			set.unusable = append(set.unusable, key)
		}
	}
	switch {
	case len(listed.Keys) == 0:
		return nil, errors.New(`has no keys; a JWKS is {"keys": [...]}`)
	case len(set.keys) == 0:
		return nil, fmt.Errorf("has no RSA, ECDSA or Ed25519 key for signatures: the first %w", set.unusable[0].fault)
	case len(set.keys) > maxIssuerKeys:
		return nil, fmt.Errorf("has more than %d keys for signatures", maxIssuerKeys)
	}
	return set, nil
}

func parseKey(entry json.RawMessage) issuerKey {
	var members jwk
	if json.Unmarshal(entry, &members) != nil {
		return issuerKey{fault: errors.New("is no JSON object")}
	}
	key := issuerKey{id: textOf(members["kid"]), algorithm: textOf(members["alg"])}
	if key.algorithm == "Ed25519" { // Its name since RFC 9864.
		key.algorithm = string(jose.EdDSA)
	}
	key.public, key.fault = members.publicKey()
	return key
}

// verify returns the token's claims, or nil.
func (s *keySet) verify(token *jose.JSONWebSignature) []byte {
	header := token.Signatures[0].Header
	for _, key := range s.keys {
		if (header.KeyID == "" || key.id == "" || key.id == header.KeyID) && key.allows(header) {
			if claims, err := token.Verify(key.public); err == nil {
				return claims
			}
		}
	}
	return nil
}

func (k issuerKey) allows(header jose.Header) bool {
	return k.algorithm == "" || k.algorithm == header.Algorithm
}

// whyNot explains a token that verify has refused.
func (s *keySet) whyNot(token *jose.JSONWebSignature) error {
	if len(s.keys) == 0 {
		return unauthorized("the keys of POSTERN_JWT_ISSUER could not be read yet; Postern's log says why")
	}
	header := token.Signatures[0].Header
	for _, key := range slices.Concat(s.keys, s.unusable) {
		switch {
		case key.id != header.KeyID:
		case key.fault != nil && key.id == "": // Nothing says that the token means this entry.
		case key.fault != nil:
			return unauthorized("the JWT's key cannot be used: it %v", key.fault)
		case !key.allows(header):
			return unauthorized("the JWT is signed with %s, and its key is for %.32q", header.Algorithm, key.algorithm)
		}
	}
	return unauthorized("the JWT is signed with no key that is known of POSTERN_JWT_ISSUER")
}

// jwk is read here because go-jose drops a key for flaws that have no bearing on it, and that real issuers have:
// padding, a byte for the sign, or an odd certificate or thumbprint beside it.
type jwk map[string]json.RawMessage

func (k jwk) publicKey() (crypto.PublicKey, error) {
	use, operations := strings.ToLower(textOf(k["use"])), textsOf(k["key_ops"])
	switch kind := strings.ToUpper(textOf(k["kty"])); {
	case use != "" && use != "sig" && use != "jwt-svid":
		return nil, fmt.Errorf("has the use %.32q, and so signs no JWT", use)
	case len(operations) > 0 && !slices.Contains(operations, "verify") && !slices.Contains(operations, "sign"):
		return nil, errors.New("has key_ops without verify")
	case textOf(k["n"])+textOf(k["x"]) == "" && len(textsOf(k["x5c"])) > 0:
		return certifiedKey(textsOf(k["x5c"])[0])
	case kind == "RSA":
		return k.rsaKey()
	case kind == "EC":
		return k.ecdsaKey()
	case kind == "OKP" && textOf(k["crv"]) == "Ed25519":
		x, err := k.bytes("x")
		if err != nil || len(x) != ed25519.PublicKeySize {
			return nil, errors.New("has an x that is not 32 bytes in base64")
		}
		return ed25519.PublicKey(x), nil
	}
	return nil, errors.New("is no RSA, ECDSA or Ed25519 key")
}

func certifiedKey(text string) (crypto.PublicKey, error) {
	der, _ := anyBase64(text) // What is not base64 is no certificate either.
	certificate, err := x509.ParseCertificate(der)
	if err != nil {
		return nil, fmt.Errorf("is given only as an x5c that does not parse (%w)", err)
	}
	return certificate.PublicKey, nil
}

func (k jwk) rsaKey() (crypto.PublicKey, error) {
	n, nErr := k.bytes("n")
	e, eErr := k.bytes("e")
	modulus, exponent := new(big.Int).SetBytes(n), new(big.Int).SetBytes(e)
	if err := cmp.Or(nErr, eErr); err != nil {
		return nil, err
	}
	if modulus.BitLen() < minRSABits || exponent.BitLen() > 31 {
		return nil, fmt.Errorf("has an n of fewer than %d bits, or an e of more than 31", minRSABits)
	}
	return &rsa.PublicKey{N: modulus, E: int(exponent.Int64())}, nil
}

func (k jwk) ecdsaKey() (crypto.PublicKey, error) {
	curves := map[string]elliptic.Curve{"P-256": elliptic.P256(), "P-384": elliptic.P384(), "P-521": elliptic.P521()}
	curve := curves[textOf(k["crv"])]
	if curve == nil {
		return nil, errors.New("has a crv other than P-256, P-384 and P-521")
	}
	const uncompressed = 4
	point, size := []byte{uncompressed}, (curve.Params().BitSize+7)/8
	for _, name := range []string{"x", "y"} {
		coordinate, err := k.bytes(name)
		if err != nil {
			return nil, err
		}
		coordinate = bytes.TrimLeft(coordinate, "\x00")
		point = slices.Concat(point, make([]byte, max(0, size-len(coordinate))), coordinate)
	}
	key, err := ecdsa.ParseUncompressedPublicKey(curve, point)
	if err != nil {
		return nil, errors.New("has an x and a y that are not on its curve")
	}
	return key, nil
}

func (k jwk) bytes(name string) ([]byte, error) {
	decoded, err := anyBase64(textOf(k[name]))
	if err != nil || len(decoded) == 0 {
		return nil, fmt.Errorf("has no %s in base64", name)
	}
	return decoded, nil
}

var toStandardBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "", " ", "")

// anyBase64 takes either alphabet, with or without padding.
func anyBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(toStandardBase64.Replace(text))
}

// textOf returns a JSON string or number as text, and "" for anything else.
func textOf(value json.RawMessage) (text string) {
	var number json.Number
	if json.Unmarshal(value, &text) != nil && json.Unmarshal(value, &number) == nil {
		return string(number)
	}
	return text
}

// textsOf returns a JSON list of strings, or a list of the one text that stands in its place.
func textsOf(value json.RawMessage) (texts []string) {
	if text := textOf(value); text != "" {
		return []string{text}
	}
	if json.Unmarshal(value, &texts) != nil {
		return nil
	}
	return texts
}
