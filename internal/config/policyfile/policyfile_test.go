package policyfile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/postern/postern/internal/config/policyfile"
)

func TestASoundWildcardGetsNoBlame(t *testing.T) {
	_, err := policyfile.Parse("p.yaml", []byte("deny_hosts:\n- eu-*.a.org\n- '*.a.org' # not *.b.org\n- [oops"))
	if err == nil || strings.Contains(err.Error(), "pattern") {
		t.Errorf("got %v", err)
	}
}

func TestAMistakeIsRefusedWithItsLine(t *testing.T) {
	const misindented = "own_domains: [a.org]\norgs:\n  a:\n    rate: off\n  b:\n    rate: off\n   burst: 1\n  c: {}\n"
	var manyTenants strings.Builder
	manyTenants.WriteString("allow_ports: []\norgs:\n  first: &same {deny_hosts: [" +
		strings.Repeat("a,", 1000) + "]}\n")
	for i := range 200 {
		fmt.Fprintf(&manyTenants, "  org%d: *same\n", i)
	}
	for text, want := range map[string]string{
		"":                                     "p.yaml: is empty",
		"# only a comment\n":                   "p.yaml: is empty",
		"allow_ports: [1]\ndeny_host: [a]":     `p.yaml:2: unknown key "deny_host"; the keys here are account_burst,`,
		"orgs:\n  a:\n    deny_cidrs: []":      `p.yaml:3: unknown key "deny_cidrs"`,
		"orgs:\n\u00a0\u00a0deny_hosts: []":    `p.yaml:2: unknown key "\u00a0\u00a0deny_hosts"`,
		"deny_hosts: [a]\nDENY_HOSTS: [b]":     `p.yaml:2: "deny_hosts" is already given on line 1`,
		"orgs:\n  a: {}\n  'a ': {}":           `p.yaml:3: "a" is already given on line 2`,
		"orgs:\n  '': {}":                      "p.yaml:2: orgs: the name \"\" must be",
		"orgs:\n  a:\n  deny_hosts: [b]":       `p.yaml:3: expected lines of "key: value"`,
		"orgs:\n  a: &a {}\n  b: {<<: *a}":     "p.yaml:3: << is not supported",
		"orgs: &loop\n  a: *loop":              `p.yaml:2: unknown key "a"`,
		"deny_hosts:[a]":                       `p.yaml:1: expected lines of "key: value"`,
		"{}\n---\ndeny_hosts: [a]":             "p.yaml:2: a second document",
		"allow_hosts: []":                      "p.yaml:1: allow_hosts: is empty",
		"orgs:\n  a:\n    allow_hosts:":        "p.yaml:3: allow_hosts: is empty",
		"deny_hosts:\n- a\n-\n- b":             "p.yaml:3: deny_hosts: a value is missing",
		"deny_hosts:\n- a\n- https://b/":       `p.yaml:3: deny_hosts: "https://b/" has a character`,
		"deny_hosts: a.org, b.org":             `p.yaml:1: deny_hosts: "a.org, b.org" has a character`,
		"deny_hosts:\n- 10.0.0.1":              `p.yaml:2: deny_hosts: "10.0.0.1" is an address`,
		"deny_hosts:\n- !not b.org":            "p.yaml:2: deny_hosts: a value cannot start with !",
		"deny_hosts:\n- [a]":                   "p.yaml:2: deny_hosts: expected one value",
		"deny_hosts:\n- a\n- *.b.org":          "on line 3, put a pattern that starts with * in quotes",
		"deny_hosts: [a, *]":                   "on line 1, put a pattern that starts with * in quotes",
		"deny_hosts:\n\t- a":                   "on line 2, indent with spaces",
		"own_domains:\n- a..b":                 `p.yaml:2: own_domains: "a..b" has a dot`,
		"deny_cidrs:\n- 10.0.0.0/33":           `p.yaml:2: deny_cidrs: "10.0.0.0/33" is not an IP address`,
		"deny_cidrs:\n- ::FFFF:10.0.0.1":       `p.yaml:2: deny_cidrs: "::FFFF:10.0.0.1" is IPv4-mapped`,
		"allow_ports: [65536]":                 `p.yaml:1: allow_ports: "65536" is not a port`,
		"```yaml\n{}\n```":                     "p.yaml:1: found character that cannot start any token; on line 1, remove the Markdown fence",
		"orgs: {}\norg_rate:\u00a0off\na: b":   "on line 2, replace the no-break space",
		"org_rate: 10":                         `p.yaml:1: org_rate: "10" must be`,
		"org_rate:":                            "p.yaml:1: org_rate: a value is missing",
		"accounts:\n  a:\n    burst: 0":        `p.yaml:3: burst: "0" is not a whole number`,
		"deny_hosts: [\"\\e[2J.example.org\"]": `"\x1b[2J.example.org"`,
		"deny_hosts: [“a.org”]":                `p.yaml:1: deny_hosts: "“a.org”" has a quotation mark`,
		"own_domains:\n- ‘a.org’":              `p.yaml:2: own_domains: "‘a.org’" has a quotation mark`,
		"deny_hosts:\n  -a.org":                `p.yaml:2: deny_hosts: "-a.org" starts with a dash`,
		"deny_hosts:\n  –a.org":                `p.yaml:2: deny_hosts: "–a.org" starts with a dash`,
		"deny_hosts: ['**.a.org']":             `p.yaml:1: deny_hosts: "**.a.org" has "**"`,
		"orgs:\n  “a”: {}":                     `p.yaml:2: orgs: the name "“a”" has curly quotes`,
		"accounts:\n  'tr*al': {}":             `p.yaml:2: accounts: the name "tr*al" has a * before its end`,
		"orgs: {}\n# caf\xe9 au lait\n#":       "p.yaml:2: invalid trailing UTF-8 octet; save the file as UTF-8",
		"orgs: {}\n\ndeny_hosts: [a\n":         "p.yaml:3: did not find expected ',' or ']'",
		misindented:                            "p.yaml:7: did not find expected key; check its indentation",
		manyTenants.String():                   "more than 200000 values",
	} {
		if _, err := policyfile.Parse("p.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: got %v, want %s", text, err, want)
		}
	}
}
