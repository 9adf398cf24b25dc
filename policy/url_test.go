package policy

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func mustNew(t testing.TB, rules Rules) *Policy {
	t.Helper()
	p, err := New(rules)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

type urlCase struct {
	URL, Verdict, Host, Why string
	Codes                   []Code
}

func urlCases(t testing.TB) (cases []urlCase) {
	t.Helper()
	content, err := os.ReadFile("testdata/urls.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(content)) {
		var c urlCase
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

func TestEveryURLCase(t *testing.T) {
	p := mustNew(t, Rules{})
	for _, c := range urlCases(t) {
		target, verdict := p.CheckURL(c.URL, Tenant{})
		if verdict.Allowed != (c.Verdict == "allow") || verdict.Allowed && target.Host != c.Host ||
			!verdict.Allowed && !slices.Contains(c.Codes, verdict.Code) {
			t.Errorf("%q (%s): %+v %+v", c.URL, c.Why, target, verdict)
		}
	}
}

func TestURLsOnWhichParsersDisagree(t *testing.T) {
	p := mustNew(t, Rules{})
	for raw, want := range map[string]Code{
		`https://a.postern-lab\@b.postern-lab/`:               URLInvalid,
		"https:///a.postern-lab/":                             URLInvalid,
		"https://a.postern-lab/x\r\nHost: b":                  URLInvalid,
		"https://a.postern-lab%2f.b.postern-lab/":             URLInvalid,
		"https://a.postern-lab\uff0f.b.postern-lab/":          URLInvalid,
		"https://a.postern-lab../":                            URLInvalid,
		"https://[fe80::1%25eth0]/":                           URLInvalid,
		"https://a.postern-lab:+443/":                         URLInvalid,
		"https://xn--localhost-/":                             URLInvalid,
		"https://a.postern-lab/" + strings.Repeat("x", 8<<10): URLInvalid,
		"https://@a.postern-lab/":                             CredentialsInURL,
		"https://a.postern-lab/#":                             FragmentInURL,
		"https://%31%32%37.1/":                                IPLiteral,
		"https://a.postern-lab:/":                             "",
		"https://a.postern-lab:0443/100%":                     "",
	} {
		if _, verdict := p.CheckURL(raw, Tenant{}); verdict.Code != want {
			t.Errorf("%.60q: got %+v, want %q", raw, verdict, want)
		}
	}
}

func TestEverySpellingOfAnIPv4AddressIsALiteral(t *testing.T) {
	p := mustNew(t, Rules{})
	rapid.Check(t, func(t *rapid.T) {
		address, count := uint64(rapid.Uint32().Draw(t, "address")), rapid.IntRange(1, 4).Draw(t, "parts")
		var parts []string
		for i := range count {
			part := address >> (24 - 8*i) & 0xff
			if i == count-1 {
				part = address & (1<<(32-8*i) - 1)
			}
			parts = append(parts,
				fmt.Sprintf(rapid.SampledFrom([]string{"%d", "0%o", "000%o", "0x%x", "0X%X"}).Draw(t, "base"), part))
		}
		var host strings.Builder
		for _, r := range strings.Join(parts, ".") + rapid.SampledFrom([]string{"", "."}).Draw(t, "end") {
			fullWidth := string(r + 0xFEE0)
			host.WriteString(rapid.SampledFrom([]string{
				string(r), fullWidth, fmt.Sprintf("%%%02x", r), string(r) + "\u00ad",
			}).Draw(t, "form"))
		}
		if _, verdict := p.CheckURL("https://"+host.String()+"/", Tenant{}); verdict.Code != IPLiteral {
			t.Fatalf("%q: %+v", host.String(), verdict)
		}
	})
}

func TestEveryNameUnderAReservedDomainIsRefused(t *testing.T) {
	if !slices.IsSorted(reservedDomains) {
		t.Fatal("the search needs reservedDomains sorted")
	}
	p := mustNew(t, Rules{HostRules: HostRules{AllowHosts: []string{"*"}}})
	rapid.Check(t, func(t *rapid.T) {
		domain := rapid.SampledFrom(ReservedDomains()).Draw(t, "domain")
		host := rapid.StringMatching(`([a-w][a-z0-9_]{0,8}\.){0,3}(?i:`+strings.ReplaceAll(domain, ".", `\.`)+`)\.?`).
			Draw(t, "host")
		if _, verdict := p.CheckURL("https://"+host, Tenant{}); verdict.Code != ReservedName {
			t.Fatalf("%q: %+v", host, verdict)
		}
	})
}

// FuzzCheckURL holds whatever is allowed to what a second parser reads.
func FuzzCheckURL(f *testing.F) {
	for _, c := range urlCases(f) {
		f.Add(c.URL)
	}
	p := mustNew(f, Rules{})
	f.Fuzz(func(t *testing.T, raw string) {
		if _, verdict := p.CheckURL(raw+"/HIDDEN?HIDDEN", Tenant{}); strings.Contains(verdict.Detail+verdict.Rule,
			"HIDDEN") {
			t.Fatalf("the verdict quotes the path: %+v", verdict)
		}
		target, verdict := p.CheckURL(raw, Tenant{})
		if !verdict.Allowed {
			if verdict.Code == "" || target.RequestURI != "" {
				t.Fatalf("refused as %+v, %+v", target, verdict)
			}
			return
		}
		origin, err := url.Parse(target.origin())
		_, notAnAddress := netip.ParseAddr(target.Host)
		if err != nil || origin.Scheme != "https" || origin.Host != target.Host || origin.User != nil ||
			notAnAddress == nil {
			t.Fatalf("allowed %+v, which net/url reads as %+v, %v", target, origin, err)
		}
		if target.RequestURI[0] != '/' || strings.ContainsFunc(target.RequestURI, func(r rune) bool {
			return r <= ' ' || r > '~' || r == '#'
		}) {
			t.Fatalf("%q cannot go on the wire", target.RequestURI)
		}
		if canonical := target.origin() + target.RequestURI; len(canonical) <= maxURLBytes {
			if again, _ := p.CheckURL(canonical, Tenant{}); again != target {
				t.Fatalf("%+v reads back as %+v", target, again)
			}
		}
	})
}
