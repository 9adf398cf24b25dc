// Package policyfile reads the policy file. Each error starts with the file's
// name and, where there is one, the line.
package policyfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
	"github.com/postern/postern/ratelimit"
)

const maxFileBytes = 4 << 20

// File is what a policy file says. A rate or burst that it leaves out is zero.
type File struct {
	Rules          policy.Rules
	Defaults       ratelimit.Limits
	Orgs, Accounts map[string]ratelimit.Limit
}

// Read returns the text of a regular file of at most 4 MiB.
func Read(path string) ([]byte, error) {
	// Opening a pipe would wait for a writer.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s: is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("%s: is larger than 4 MiB", path)
	}
	return text, err
}

// Parse checks the text of the file of that name.
func Parse(name string, text []byte) (*File, error) {
	w := &walker{name: name}
	root, err := w.document(text)
	if err != nil {
		return nil, err
	}
	var f File
	rules := &f.Rules
	err = w.fields(root, map[string]reader{
		"own_domains": list(w, &rules.OwnDomains, domain),
		"allow_cidrs": list(w, &rules.AllowCIDRs, prefix),
		"deny_cidrs":  list(w, &rules.DenyCIDRs, prefix),
		"allow_ports": list(w, &rules.AllowPorts, config.ParsePort),
		"allow_hosts": w.allowList(&rules.AllowHosts),
		"deny_hosts":  list(w, &rules.DenyHosts, pattern),

		"org_rate":      w.rate(&f.Defaults.Org.Rate),
		"org_burst":     w.burst(&f.Defaults.Org.Burst),
		"account_rate":  w.rate(&f.Defaults.Account.Rate),
		"account_burst": w.burst(&f.Defaults.Account.Burst),

		"orgs":     w.tenants(&rules.Orgs, &f.Orgs),
		"accounts": w.tenants(&rules.Accounts, &f.Accounts),
	})
	return &f, err
}

func (w *walker) tenants(hosts *map[string]policy.HostRules, limits *map[string]ratelimit.Limit) reader {
	return func(key string, node *yaml.Node) error {
		*hosts, *limits = map[string]policy.HostRules{}, map[string]ratelimit.Limit{}
		return w.pairs(node, strings.TrimSpace, func(name string, at, value *yaml.Node) error {
			if (proxy.Sender{Org: name}).Validate() != nil {
				return w.errorf(at, "%s: a name must be text of 1 to 256 bytes, without control characters", key)
			}
			// Either would be taken for a tenant's very name, and its rules never apply.
			if first, _ := utf8.DecodeRuneInString(name); strings.Contains(name, "*") ||
				unicode.Is(unicode.Quotation_Mark, first) {
				return w.errorf(at, "%s: %q must be one tenant's exact name, without wildcards or curly quotes", key,
					name)
			}
			var own policy.HostRules
			var limit ratelimit.Limit
			err := w.fields(value, map[string]reader{
				"allow_hosts": w.allowList(&own.AllowHosts), "deny_hosts": list(w, &own.DenyHosts, pattern),
				"rate": w.rate(&limit.Rate), "burst": w.burst(&limit.Burst),
			})
			(*hosts)[name], (*limits)[name] = own, limit
			return err
		})
	}
}

// allowList refuses an empty list, which some mean as "all" and some as "none".
func (w *walker) allowList(into *[]string) reader {
	return func(key string, node *yaml.Node) error {
		if err := list(w, into, pattern)(key, node); err != nil || len(*into) > 0 {
			return err
		}
		return w.errorf(node,
			`%s: is empty; leave it out to allow every host, or write deny_hosts: ["*"] to allow none`, key)
	}
}

func (w *walker) rate(into *ratelimit.Rate) reader {
	return w.scalar(func(text string) error { return into.UnmarshalText([]byte(text)) })
}

func (w *walker) burst(into *int) reader {
	return w.scalar(func(text string) error {
		if (*config.Count)(into).UnmarshalText([]byte(text)) != nil {
			return errors.New("is not a whole number above zero")
		}
		return nil
	})
}

func domain(text string) (string, error) {
	return text, vet(policy.Rules{OwnDomains: []string{text}})
}

func pattern(text string) (string, error) {
	return text, vet(policy.Rules{HostRules: policy.HostRules{DenyHosts: []string{text}}})
}

func prefix(text string) (netip.Prefix, error) {
	parsed, err := config.ParsePrefix(text)
	if err != nil {
		return parsed, err
	}
	return parsed, vet(policy.Rules{DenyCIDRs: []netip.Prefix{parsed}})
}

// vet has the policy judge one entry alone, so that an error has a line. The
// error reads on from the quoted entry.
func vet(rules policy.Rules) error {
	_, err := policy.New(rules)
	quoted := config.WithoutField(err)
	return cmp.Or(errors.Unwrap(quoted), quoted)
}
