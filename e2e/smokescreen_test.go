//go:build integration

package e2e_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/postern/postern/internal/lab"
	h "github.com/postern/postern/internal/testenv"
)

const smokescreenACL = `version: v1
services:
  - {name: strict, project: a, action: enforce, allowed_domains: [own.postern-lab, "*.api.postern-lab", ok.bad.postern-lab]}
  - {name: watched, project: b, action: report, allowed_domains: [own.postern-lab, ok.bad.postern-lab, banned.postern-lab]}
  - {name: free, project: c, action: open, allowed_domains: ["*.bad.postern-lab", db.internal]}
  - {name: mute, project: d, action: enforce}
default: {project: e, action: enforce, allowed_domains: [default.postern-lab]}
global_deny_list: ["*.bad.postern-lab", banned.postern-lab, no.shared.postern-lab]
global_allow_list: ["*.shared.postern-lab", banned.postern-lab]
`

func TestAnImportedACLIsNeverLaxerThanSmokescreen(t *testing.T) {
	w := h.NewWorld(t)
	port := strconv.Itoa(int(w.Receiver("shop", lab.ReceiverConfig{}).Addr.Port()))
	hosts := []string{"db.internal"}
	for _, name := range strings.Fields("own sub.own api a.api a.b.api bad x.bad ok.bad banned shared a.shared " +
		"no.shared default other") {
		hosts = append(hosts, name+".postern-lab")
	}
	for _, host := range hosts {
		w.DNS.Set(host, h.Loopback(1))
	}
	imported := w.Run(nil, "", "policy", "import", "--smokescreen", w.WriteFile("acl.yaml", smokescreenACL))
	postern := servePolicy(w, imported.Stdout, append(w.ListenerTLS(w.CA), proxyOn, connectOn)...).Listener("proxy")

	theirPort := h.FreePort(t)
	bundle := w.WriteFile("bundle.pem", readFile(t, w.Dir+"/tls.key")+readFile(t, w.Dir+"/tls.crt"))
	cmd := exec.Command("smokescreen", "--listen-ip", "127.0.0.1", "--listen-port", theirPort, "--egress-acl-file",
		w.Dir+"/acl.yaml",
		"--resolver-address", w.DNS.Addr.String(), "--allow-address", "127.0.0.1:"+port,
		"--tls-server-bundle-file", bundle, "--tls-client-ca-file", w.Dir+"/clients.pem")
	cmd.Env = []string{}
	h.Launch(t, cmd)
	smokescreen := "127.0.0.1:" + theirPort
	h.Eventually(t, "smokescreen listens", func() bool {
		conn, err := net.Dial("tcp", smokescreen)
		return err == nil && conn.Close() == nil
	})

	outcomes := map[[2]bool]int{}
	for _, service := range []string{"strict", "watched", "free", "mute", "unknown", "Strict"} {
		config := &tls.Config{
			RootCAs: w.CA.Pool(), Certificates: []tls.Certificate{h.ClientCertificate(t, w.CA, "CN="+service)},
		}
		for _, host := range hosts {
			allows := func(proxy string) bool {
				conn, err := tls.Dial("tcp", proxy, config)
				h.Must(t, err)
				defer conn.Close()
				return connectAs(t, conn, host+":"+port, nil) == http.StatusOK
			}
			theirs, ours := allows(smokescreen), allows(postern)
			outcomes[[2]bool{theirs, ours}]++
			named := strings.Contains(imported.Stderr, fmt.Sprintf("service %q: %s is", service, host)) ||
				host == "db.internal" && strings.Contains(imported.Stderr, "reserved names such as *.internal")
			if ours && !theirs || theirs && !ours && !named {
				t.Errorf("%s to %s: Smokescreen allows %t, and Postern %t", service, host, theirs, ours)
			}
		}
	}
	if len(outcomes) != 3 {
		t.Errorf("the matrix must have hosts that both allow, both refuse, and Postern alone refuses: %v", outcomes)
	}
	t.Log(outcomes)
}
