package proxy_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/postern/postern/internal/lab"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
	"github.com/postern/postern/resolver"
	"github.com/postern/postern/signer"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	// The lab stands in for the internet. A real program sets no Dial or RootCAs.
	network := must(lab.Start())
	defer network.Close()
	shop := must(network.Host("shop", lab.ReceiverConfig{}))

	rules := must(policy.New(policy.Rules{AllowCIDRs: []netip.Prefix{netip.MustParsePrefix(lab.Range)}}))
	unlimited := ratelimit.Limit{Rate: ratelimit.Off()}
	p := must(proxy.New(proxy.Config{
		Policy:   func() *policy.Policy { return rules },
		Resolver: must(resolver.New(network.DNS.Addr)),
		Limiter: must(ratelimit.New(func(_, _ string) ratelimit.Limits {
			return ratelimit.Limits{Org: unlimited, Account: unlimited}
		})),
		Dial:    network.Dial,
		RootCAs: network.CA.Pool(),
	}))

	ctx := context.Background()
	request := proxy.Request{
		Sender: proxy.Sender{Org: "acme"}, URL: shop.URL("/in"), ID: "evt_1", Body: []byte(`{"n":1}`),
		Signer: must(signer.New(signer.Standard, "", signer.NewSecret(signer.Standard))),
	}
	fmt.Println(p.Send(ctx, request).Code)
	network.DNS.Set(shop.Host, netip.MustParseAddr("10.0.0.5"))
	fmt.Println(p.Send(ctx, request).Code)
	fmt.Println(p.Shutdown(ctx))
	// Output:
	// delivered
	// address_denied
	// <nil>
}
