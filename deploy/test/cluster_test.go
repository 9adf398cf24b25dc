//go:build integration

package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	authentication "k8s.io/api/authentication/v1"
)

func TestLiveAnAPIServerAcceptsEveryManifest(t *testing.T) {
	if !isolated(t) {
		return
	}
	newNetwork(t)
	c := newCluster(t)
	c.addIstio(strings.TrimSpace(shell{t: t}.run("go", "list", "-m", "-f", "{{.Dir}}", "istio.io/api")))
	for _, name := range []string{"edge", "shop", "billing"} {
		c.namespace(name, "restricted", "")
	}
	c.namespace("baseline", "baseline", "")
	c.namespace("privileged", "privileged", "")
	c.apply("", "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1}")
	accepts := func(namespace string, m manifest) {
		t.Helper()
		c.apply(namespace, m.text)
		for _, pod := range m.pods() {
			must(t, c.admit(namespace, pod))
		}
	}

	for _, mesh := range []string{"none", "istio", "linkerd"} {
		for _, values := range []string{
			"", "postgres: true\nredis: true\nforwardProxy: true\n" + toDatabase, forTeams,
		} {
			accepts("edge", helm(t, "mesh: "+mesh+"\n"+values))
		}
	}
	for _, components := range []string{"", "postgres", "redis", "istio", "linkerd", "postgres redis istio"} {
		accepts("shop", kustomize(t, strings.Fields(components), ""))
	}
	accepts("billing", kustomize(t, []string{"postgres", "redis", "linkerd"}, everyKind(t)))

	confined := kustomize(t, []string{"postgres", "istio", "confine"}, everyKind(t))
	accepts("privileged", confined)
	for _, namespace := range []string{"shop", "baseline"} {
		wantText(t, fmt.Sprint(c.admit(namespace, confined.pods()[0])), "NET_ADMIN")
	}
}

func (c *cluster) tokenOf(namespace, account, audiences string) string {
	c.t.Helper()
	answer, err := c.try(http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+account+"/token",
		"{apiVersion: authentication.k8s.io/v1, kind: TokenRequest, spec: {audiences: ["+audiences+"]}}")
	must(c.t, err)
	var request authentication.TokenRequest
	must(c.t, json.Unmarshal([]byte(answer), &request))
	return request.Status.Token
}

func TestLiveAServiceAccountTokenNamesItsCaller(t *testing.T) {
	if !isolated(t) {
		return
	}
	n, c := newNetwork(t), newCluster(t)
	for _, name := range []string{"edge", "shop", "billing"} {
		c.namespace(name, "restricted", "")
	}
	m := helm(t, forTeams)
	c.apply("edge", m.text)

	// What the kubelet, kube-proxy and the cluster's DNS would give the pod.
	pod := only(t, m.deployments).Spec.Template.Spec
	if !*pod.AutomountServiceAccountToken {
		t.Fatal("the pod gets no token")
	}
	share(t, "/var/run/secrets/kubernetes.io/serviceaccount/token", c.tokenOf("edge", pod.ServiceAccountName, ""))
	share(t, "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt", read(t, clusterAuthority))
	share(t, "/etc/hosts", serviceAddress+" "+strings.TrimPrefix(clusterIssuer, "https://")+"\n")
	n.machine(0).run("nft", `table ip services { chain output { type nat hook output priority -100;
		ip daddr `+serviceAddress+` tcp dport 443 dnat to `+outside4+`:6443; }; }`)
	env := []string{"KUBERNETES_SERVICE_HOST=" + serviceAddress, "KUBERNETES_SERVICE_PORT=443"}
	for name, value := range m.settingsUnder(t, "/", pod, only(t, pod.Containers)) {
		env = append(env, name+"="+value)
	}
	postern := n.serve(env...)

	client := trusting(t, certificateFile)
	send := func(bearer string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "https://"+machine4+":8470/v1/send",
			strings.NewReader(draft(receiverURL)))
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+bearer)
		response, err := client.Do(request)
		must(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		must(t, err)
		return string(answer)
	}
	wantText(t, send(c.tokenOf("billing", "default", "postern")), `"code":"delivered"`)
	postern.await(`"caller_name":"billing"`)
	for _, bearer := range []string{
		c.tokenOf("billing", "default", "vault"), c.tokenOf("billing", "default", ""),
		c.tokenOf("shop", "default", "postern"), token,
	} {
		wantText(t, send(bearer), `"code":"unauthorized"`)
	}
	if got := n.deliveries(); len(got) != 1 {
		t.Errorf("the receiver got %v", got)
	}
	// The kubelet's probes have neither TLS nor a token.
	wantText(t, shell{t: t}.run(probe(), "call", "GET", "http://"+machine4+":9470/readyz", "", ""), "200 ")
}
