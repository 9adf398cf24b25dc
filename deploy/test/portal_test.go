//go:build integration

package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	networking "k8s.io/api/networking/v1"
)

const (
	fromIngress = "portalIngress: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]"
	withPortal  = `
postgres: true
portal: {url: "https://example.com/webhooks"}
clients: {shop: {}}
networkPolicy:
  gatewayEgress: [{ports: [{port: 5432}]}]
  ` + fromIngress
)

func TestOnlyTheIngressReachesThePortalAndItReachesNothingElse(t *testing.T) {
	for _, mesh := range []string{"none", "istio", "linkerd"} {
		m := helm(t, "mesh: "+mesh+withPortal)
		gateway := peer{namespace: "edge", labels: only(t, m.deployments).Spec.Template.Labels}
		for _, c := range []struct {
			from string
			port int
			want bool
		}{
			{"ingress", 8472, true}, {"ingress", 4143, mesh == "linkerd"}, {"ingress", 8470, false},
			{"ingress", 9470, false}, {"shop", 8472, false}, {"monitoring", 8472, false}, {"shop", 8470, true},
		} {
			got := m.allows(t, gateway, networking.PolicyTypeIngress, peer{namespace: c.from}, c.port)
			if got != c.want {
				t.Errorf("mesh %s: %s on %d: allowed is %t", mesh, c.from, c.port, got)
			}
		}
	}
	_, err := tryHelm(t, strings.TrimSuffix(withPortal, fromIngress))
	wantText(t, fmt.Sprint(err), "networkPolicy.portalIngress")
	_, err = tryHelm(t, strings.Replace(withPortal, "postgres: true", "", 1))
	wantText(t, fmt.Sprint(err), "set postgres=true")
}

func TestIstioKeepsThePortalsCallsFromTheAPI(t *testing.T) {
	m := helm(t, "mesh: istio"+withPortal)
	var routes []string
	for _, route := range only(t, m.virtualServices).Http {
		from, to := only(t, route.Match).Port, only(t, route.Route).Destination.Port.Number
		routes = append(routes, fmt.Sprint(from, " to ", to))
	}
	if want := []string{"8470 to 8470", "8472 to 8472"}; !slices.Equal(routes, want) {
		t.Errorf("got %q, want %q", routes, want)
	}
	anyone := only(t, m.authorizations).Rules[1]
	if anyone.From != nil || !slices.Equal(only(t, anyone.To).Operation.Ports, []string{"9470", "8472"}) {
		t.Errorf("from outside the mesh: %v", anyone)
	}
}

func TestThePortalsPortServesThePortalAlone(t *testing.T) {
	m := helm(t, withPortal)
	pod, port := only(t, m.deployments).Spec.Template.Spec, only(t, m.services).Spec.Ports[1]
	settings := m.settings(t, pod, only(t, pod.Containers))
	if port.Name != "portal" || settings["POSTERN_PORTAL_LISTEN"] != fmt.Sprint("0.0.0.0:", port.Port) {
		t.Errorf("the Service has %v, and the settings are %v", port, settings)
	}
	delete(settings, "POSTERN_DATABASE_URL_FILE") // SQLite stands in.
	var env []string
	for name, value := range settings {
		env = append(env, name+"="+value)
	}
	s := serve(t, env)
	s.want(http.StatusUnauthorized, "portal", "/webhooks/", token)
	s.want(http.StatusNotFound, "portal", "/v1/endpoints", token)
	s.want(http.StatusOK, "api", "/v1/endpoints", token)
}
