//go:build integration

package proxy_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/proxy"
)

// renegotiator reads a request, and then makes as many more handshakes as its
// path says. Go's own server cannot start one.
const renegotiator = `
const pem = require("fs").readFileSync(process.argv[1]);
const server = require("https").createServer({key: pem, cert: pem, maxVersion: "TLSv1.2"}, (request, response) => {
	const next = left => left == 0
		? response.end(request.socket.getPeerCertificate().subjectaltname)
		: request.socket.renegotiate({requestCert: true, rejectUnauthorized: false}, () => setImmediate(next, left - 1));
	request.resume().on("end", () => next(Number(request.url.slice(1))));
}).listen(0, "127.0.0.1", () => console.error("listening on " + server.address().port + "."));
`

func TestAReceiverMayStartOneMoreHandshake(t *testing.T) {
	network, config := inLab(t)
	certificate := must(network.CA.Issue("old." + lab.Domain))
	path := filepath.Join(t.TempDir(), "server.pem")
	h.Must(t, os.WriteFile(path, append(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}),
		pem.EncodeToMemory(&pem.Block{
			Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)),
		})...), 0o600))
	port := h.Launch(t, exec.CommandContext(t.Context(), "node", "-e", renegotiator, path)).
		Await(`listening on (\d+)\.`)
	network.DNS.Set("old."+lab.Domain, lab.SimAddr)
	network.Route(lab.SimAddr, netip.MustParseAddrPort("127.0.0.1:"+port))
	config.ClientCertificates = []tls.Certificate{*must(network.CA.Issue("sender"))}
	p := start(t, config)

	for range 3 { // A warm connection has had its second handshake, and is replaced.
		attempt := p.Send(t.Context(), request("acme", "https://old."+lab.Domain+"/1"))
		if attempt.Code != proxy.Delivered || string(attempt.Response.Body) != "DNS:sender" {
			t.Fatalf("%s (%s), with %q", attempt.Code, attempt.Detail, attempt.Response.Body)
		}
	}
	before := len(network.Dials())
	attempt := p.Send(t.Context(), request("acme", "https://old."+lab.Domain+"/2"))
	if attempt.Code != proxy.TLSFailed || len(network.Dials()) != before+1 {
		t.Errorf("a third handshake gave %s (%s)", attempt.Code, attempt.Detail)
	}
}
