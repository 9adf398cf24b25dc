package resolver_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/resolver"
)

func Example() {
	// A real program would use resolver.FromFile("/etc/resolv.conf").
	server, err := lab.StartDNS()
	if err != nil {
		panic(err)
	}
	defer server.Close()
	server.Alias("hooks.postern-lab", "edge.postern-lab")
	server.Set("edge.postern-lab", netip.MustParseAddr("203.0.113.7"))

	r, err := resolver.New(server.Addr)
	if err != nil {
		panic(err)
	}
	answer, err := r.Resolve(context.Background(), "hooks.postern-lab")
	fmt.Println(answer.CNAMEs, answer.Addrs, err)
	// Output: [edge.postern-lab] [203.0.113.7] <nil>
}
