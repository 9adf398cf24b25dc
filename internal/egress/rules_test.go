package egress_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/egress"
	h "github.com/postern/postern/internal/testenv"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
)

func settingsWith(t *testing.T, text string, env ...string) *config.Settings {
	t.Helper()
	path := filepath.Join(t.TempDir(), "policy.yaml")
	h.Must(t, os.WriteFile(path, []byte(text), 0o600))
	settings, err := config.Load(append(env, "POSTERN_POLICY_FILE="+path, "POSTERN_DNS_SERVERS=127.0.0.1:1"))
	h.Must(t, err)
	return settings
}

func digestOf(t *testing.T, text string, env ...string) string {
	t.Helper()
	rulebook, err := egress.Load(settingsWith(t, text, env...))
	h.Must(t, err)
	return rulebook.Policy.Digest()
}

func samplePolicy(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../config/policyfile/testdata/policy.yaml")
	h.Must(t, err)
	return string(text)
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\uFEFF" + text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func TestTheDigestIsTheSameHoweverTheFileIsSaved(t *testing.T) {
	sample := samplePolicy(t)
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }
	want := digestOf(t, sample)
	for name, text := range map[string]string{
		"CRLF":              with("\n", "\r\n"),
		"CR":                with("\n", "\r"),
		"BOM":               "\uFEFF" + sample,
		"BOM and CRLF":      "\uFEFF" + with("\n", "\r\n"),
		"BOM before a key":  "\uFEFF" + with("# What may leave.\n", ""),
		"UTF-16LE":          inUTF16(with("\n", "\r\n"), binary.LittleEndian),
		"UTF-16BE":          inUTF16(sample, binary.BigEndian),
		"no final newline":  strings.TrimSpace(sample),
		"trailing spaces":   with("\n", "  \n"),
		"blank lines":       with("\n", "\n\n"),
		"wider indentation": with("  ", "    "),
		"document marks":    "---\n" + sample + "...\n---\n",
		"upper case":        strings.Replace(strings.ToUpper(sample), "ACME:", "acme:", 1),
		"a bare address":    with("10.9.0.1/32", "10.9.0.1"),
		"quotes and spaces": with("8443", `" 8443 "`, "acme:", `' acme':`, `"1042"`, "1042", "100/s", "100 / s"),
		"a lone value":      with("[example.com]", "example.com."),
		"order and repeats": with("allow_ports: [8443]\n", "") + "allow_ports: [8443, 443, 8443]",
		"an alias":          with("[example.com]", "[&own example.com, *own]"),
		"no effect":         sample + "  idle: {rate: 20/s}\naccount_burst: 100\n",
	} {
		if text == sample {
			t.Errorf("%s: is no variant", name)
		}
		t.Run(name, func(t *testing.T) {
			if got := digestOf(t, text); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
	if digestOf(t, with("own_domains: [example.com]", "", "org_burst: 500", ""), "POSTERN_OWN_DOMAINS=example.com",
		"POSTERN_ORG_BURST=500") != want {
		t.Error("a rule moved to the environment changed the digest")
	}
}

func TestEveryRuleAndRateChangesTheDigest(t *testing.T) {
	sample := samplePolicy(t)
	seen := map[string]bool{digestOf(t, sample): true}
	for old, changed := range map[string]string{
		"[example": "[other", "ngrok": "other", "0/24": "0/25", "10.8": "10.7", "8443": "9443",
		"100/s": "100/m", "500": "501", "acme:": "Acme:", "slack": "other", " 10/s": " off", "1042": "1043",
		" burst: 5": " burst: 6",
	} {
		digest := digestOf(t, strings.Replace(sample, old, changed, 1))
		if seen[digest] {
			t.Errorf("a change at %q left the digest alone", old)
		}
		seen[digest] = true
	}
}

func TestFileAndEnvironmentAreMerged(t *testing.T) {
	var wrapped func(org, account string) ratelimit.Limits
	p, err := egress.New(
		settingsWith(t, samplePolicy(t), "POSTERN_OWN_DOMAINS=mine.postern-lab", "POSTERN_ORG_RATE=1/h",
			"POSTERN_ACCOUNT_RATE=7/m"),
		egress.Hooks{Limiter: func(local *ratelimit.Limiter, limits func(org, account string) ratelimit.Limits) (proxy.Limiter, error) {
			wrapped = limits
			return local, nil
		}})
	h.Must(t, err)
	defer func() { h.Must(t, p.Shutdown(t.Context())) }()

	for url, want := range map[string]proxy.Code{
		"https://a.mine.postern-lab": policy.OwnDomain, "https://a.ngrok.app": policy.HostDenied,
	} {
		if _, verdict := p.Policy().CheckURL(url, policy.Tenant{}); verdict.Code != want {
			t.Errorf("%s: %+v", url, verdict)
		}
	}
	limit := func(count int, per time.Duration, burst int) ratelimit.Limit {
		return ratelimit.Limit{Rate: ratelimit.Rate{Count: count, Per: per}, Burst: burst}
	}
	for tenant, want := range map[policy.Tenant]ratelimit.Limits{
		{Org: "acme", Account: "1042"}: {Org: limit(10, time.Second, 500), Account: limit(7, time.Minute, 5)},
		{Org: "1042", Account: "acme"}: {Org: limit(100, time.Second, 500), Account: limit(7, time.Minute, 100)},
	} {
		if got := wrapped(tenant.Org, tenant.Account); got != want {
			t.Errorf("%v: got %v, want %v", tenant, got, want)
		}
	}
}
