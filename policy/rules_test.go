package policy

import (
	"net/netip"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var someTarget = Target{Scheme: "https", Host: "a.postern-lab", Port: 443}

func judge(p *Policy, target Target, addr netip.Addr) Verdict {
	return p.CheckAnswer(target, Tenant{}, nil, []netip.Addr{addr})
}

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func TestEveryAddressCase(t *testing.T) {
	content, err := os.ReadFile("testdata/addresses.tsv")
	if err != nil {
		t.Fatal(err)
	}
	p := mustNew(t, Rules{})
	for _, row := range strings.Split(strings.TrimSpace(string(content)), "\n")[1:] {
		fields := strings.Split(row, "\t")
		if verdict := judge(p, someTarget, netip.MustParseAddr(fields[0])); verdict.Allowed != (fields[1] == "allow") {
			t.Errorf("%s: %+v", row, verdict)
		}
	}
	if judge(p, someTarget, netip.Addr{}).Allowed || p.CheckAnswer(someTarget, Tenant{}, nil, nil).Allowed {
		t.Error("no address at all was allowed")
	}
}

func TestAnEmbeddedAddressIsJudgedAsItself(t *testing.T) {
	p := mustNew(t, Rules{AllowCIDRs: prefixes("10.0.0.0/9"), DenyCIDRs: prefixes("32.0.0.0/3")})
	rapid.Check(t, func(t *rapid.T) {
		v4 := netip.AddrFrom4([4]byte(rapid.SliceOfN(rapid.Byte(), 4, 4).Draw(t, "address")))
		if plain, translated := judge(p, someTarget, v4),
			judge(p, someTarget, netip.MustParseAddr("64:ff9b::"+v4.String())); plain.Rule != translated.Rule {
			t.Fatalf("%+v, but through NAT64 %+v", plain, translated)
		}
		if judge(p, someTarget, netip.AddrFrom16(v4.As16())).Allowed {
			t.Fatal("allowed when mapped")
		}
	})
}

func TestNoRuleOpensMetadataOrOwnListeners(t *testing.T) {
	p := mustNew(t, Rules{
		AllowCIDRs: prefixes("0.0.0.0/0", "::/0", "169.254.169.254/32"), DenyCIDRs: prefixes("10.9.0.0/16"),
		Listeners: []netip.AddrPort{netip.MustParseAddrPort("[::]:8470"), netip.MustParseAddrPort("10.1.1.1:8470")},
	})
	for _, dev := range []bool{false, true} {
		target := Target{Host: "a.postern-lab", Port: 8470, Dev: dev}
		for _, text := range []string{
			"169.254.169.254", "169.254.170.2", "168.63.129.16", "100.100.100.200", "192.0.0.192", "fd00:ec2::254",
			"fd20:ce::254", "fe80::1", "::ffff:169.254.169.254", "64:ff9b::a9fe:a9fe", "64:ff9b:1::a9fe:a9fe",
			"2002:a9fe:a9fe::1", "2606:4700::1%eth0", "0.0.0.0", "::", "127.0.0.1", "127.8.8.8", "::1",
			"10.1.1.1", "10.9.0.1",
		} {
			if verdict := judge(p, target, netip.MustParseAddr(text)); verdict.Code != AddressDenied {
				t.Errorf("%s: %+v", text, verdict)
			}
		}
		if verdict := judge(p, target, netip.MustParseAddr("10.1.1.2")); !verdict.Allowed {
			t.Errorf("an allowed range stayed shut: %+v", verdict)
		}
	}
}

func TestHostRules(t *testing.T) {
	p := mustNew(t, Rules{
		OwnDomains: []string{" Own.Lab. "},
		HostRules: HostRules{AllowHosts: []string{"*.lab", "exact.other"}, DenyHosts: []string{
			"*.bad.lab", "eu-*.shop.lab", "bücher.lab",
		}},
		Orgs: map[string]HostRules{
			"narrow": {AllowHosts: []string{"only.lab", "outside.elsewhere", "x.bad.lab"}},
		},
		Accounts: map[string]HostRules{"ann": {DenyHosts: []string{"*"}}},
	})
	for _, c := range []struct {
		host   string
		tenant Tenant
		want   Code
	}{
		{"own.lab", Tenant{}, OwnDomain}, {"a.b.own.lab", Tenant{}, OwnDomain}, {"grown.lab", Tenant{}, ""},
		{"bad.lab", Tenant{}, ""}, {"a.b.bad.lab", Tenant{}, HostDenied}, {"xn--bcher-kva.lab", Tenant{}, HostDenied},
		{"eu-1.shop.lab", Tenant{}, HostDenied}, {"eu-1.x.shop.lab", Tenant{}, ""},
		{"exact.other", Tenant{}, ""}, {"sub.exact.other", Tenant{}, HostNotAllowed},
		{"only.lab", Tenant{Org: "narrow"}, ""}, {"more.lab", Tenant{Org: "narrow"}, HostNotAllowed},
		{"outside.elsewhere", Tenant{Org: "narrow"}, HostNotAllowed}, {"x.bad.lab", Tenant{Org: "narrow"}, HostDenied},
		{"only.lab", Tenant{Org: "narrow", Account: "ann"}, HostDenied},
	} {
		if _, verdict := p.CheckURL("https://"+c.host, c.tenant); verdict.Code != c.want {
			t.Errorf("%+v: %+v", c, verdict)
		}
	}
	public := []netip.Addr{netip.MustParseAddr("8.8.8.8")}
	for alias, want := range map[string]Code{"API.own.lab.": OwnDomain, "x.bad.lab": HostDenied, "cdn.elsewhere": ""} {
		if verdict := p.CheckAnswer(someTarget, Tenant{}, []string{"first.lab", alias}, public); verdict.Code != want {
			t.Errorf("alias %s: %+v", alias, verdict)
		}
	}
}

func TestBadRulesNameTheirField(t *testing.T) {
	for want, rules := range map[string]Rules{
		"own_domains: ":       {OwnDomains: []string{"https://own.lab"}},
		"deny_cidrs: ":        {DenyCIDRs: prefixes("::ffff:10.0.0.0/104")},
		"allow_cidrs: ":       {AllowCIDRs: []netip.Prefix{{}}},
		"allow_ports: ":       {AllowPorts: []uint16{0}},
		"dev_origins: ":       {DevOrigins: []string{"http://localhost:3000/hook"}},
		"orgs.a.deny_hosts: ": {Orgs: map[string]HostRules{"a": {DenyHosts: []string{"10.0.0.1"}}}},
	} {
		if _, err := New(rules); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDigestIgnoresOrderAndSpelling(t *testing.T) {
	tidy := mustNew(t, Rules{OwnDomains: []string{"a.lab", "b.lab"}, DenyCIDRs: prefixes("10.0.0.0/8")})
	loose := mustNew(t, Rules{
		OwnDomains: []string{"B.lab.", "*.a.lab", "a.lab"}, DenyCIDRs: prefixes("10.1.2.3/8"),
		AllowPorts: []uint16{443},
	})
	if tidy.Digest() != loose.Digest() ||
		tidy.Digest() == mustNew(t, Rules{OwnDomains: []string{"a.lab", "b.lab"}}).Digest() {
		t.Errorf("%+v\n%+v", tidy.Rules(), loose.Rules())
	}
}
