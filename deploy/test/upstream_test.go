//go:build integration

package test

import (
	"net"
	"slices"
	"testing"
)

// sendThrough starts a real proxy outside, and sends through it.
func sendThrough(t *testing.T, logged string, program ...string) {
	n := newNetwork(t)
	proxy := shell{t: t}.start(program[0], program[1:]...)
	proxy.until("the proxy listens", func() bool {
		conn, err := net.Dial("tcp", outside4+":3128")
		return err == nil && conn.Close() == nil
	})
	app := n.machine(appUser)

	wrong := n.serve("POSTERN_UPSTREAM_PROXY=http://me:wrong@" + outside4 + ":3128")
	wantText(t, app.call("POST", "/v1/send", "", draft(receiverURL)), `"code":"unavailable"`)
	wrong.kill()

	right := n.serve("POSTERN_UPSTREAM_PROXY=http://me:sesame@"+outside4+":3128", "POSTERN_ALLOW_PORTS=8443",
		"POSTERN_TIMEOUT=1m")
	app.wantDelivery("")
	if got := n.deliveries(); !slices.Equal(got, []string{outside4}) {
		t.Errorf("the receiver was called by %v, want the proxy once", got)
	}
	wantText(t, app.call("POST", "/v1/send", "", draft("https://receiver.postern-lab:8443/")),
		`"code":"connection_failed"`)
	// Squid logs a tunnel when it ends.
	right.kill()
	proxy.await(logged)
}

func TestLiveASendGoesThroughSquid(t *testing.T) {
	if !isolated(t) {
		return
	}
	users := share(t, scratch+"/users", "me:$apr1$postern$W3.4vl3qKSDxtJL7W1VZJ1\n")
	config := share(t, scratch+"/squid.conf", `http_port `+outside4+`:3128
auth_param basic program /usr/lib/squid/basic_ncsa_auth `+users+`
acl known proxy_auth REQUIRED
http_access allow known
visible_hostname squid
pid_filename none
pinger_enable off
cache deny all
cache_log /dev/null
access_log stdio:/dev/stdout
`)
	// Squid opens its log anew, as a user of its own.
	sendThrough(t, "CONNECT "+outside4+":443 me ",
		"sh", "-c", `chmod a+w /dev/stdout && exec squid -N -d1 -f "$0"`, config)
}

func TestLiveASendGoesThroughTinyproxy(t *testing.T) {
	if !isolated(t) {
		return
	}
	config := share(t, scratch+"/tinyproxy.conf",
		"Port 3128\nListen "+outside4+"\nBasicAuth me sesame\nLogLevel Connect\nTimeout 60\n")
	sendThrough(t, "CONNECT "+outside4+":443 HTTP/1.1", "tinyproxy", "-d", "-c", config)
}
