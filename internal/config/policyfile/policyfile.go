// Package policyfile reads the policy file. Each error starts with the file's
// name and, where there is one, the line.
package policyfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"os"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/ratelimit"
)

// MaxBytes is the size of the largest policy.
const MaxBytes = 4 << 20

// File is what a policy file says. A rate or burst that it leaves out is zero.
type File struct {
	Rules          policy.Rules
	Defaults       ratelimit.Limits
	Orgs, Accounts map[string]ratelimit.Limit
	// Callers is nil only if the file has no such key. If it is empty, nobody may call.
	Callers map[string]Caller
	Denied  DeniedIdentities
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
	text, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if len(text) > MaxBytes {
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
	readers := w.hostLists(&rules.HostRules)
	maps.Copy(readers, map[string]reader{
		"direct_hosts": list(w, &rules.DirectHosts, pattern),

		"own_domains": list(w, &rules.OwnDomains, domain),
		"allow_cidrs": list(w, &rules.AllowCIDRs, prefix),
		"deny_cidrs":  list(w, &rules.DenyCIDRs, prefix),
		"allow_ports": list(w, &rules.AllowPorts, config.ParsePort),
		"routes":      w.routes(&rules.Routes),

		"org_rate":      w.rate(&f.Defaults.Org.Rate),
		"org_burst":     w.burst(&f.Defaults.Org.Burst),
		"account_rate":  w.rate(&f.Defaults.Account.Rate),
		"account_burst": w.burst(&f.Defaults.Account.Burst),

		"orgs":     w.tenants(&rules.Orgs, &f.Orgs),
		"accounts": w.tenants(&rules.Accounts, &f.Accounts),
		"callers":  w.callers(rules, &f.Callers),

		"deny_certificates": list(w, &f.Denied.Certificates, deniedCertificate),
		"deny_jwt_subjects": list(w, &f.Denied.JWTSubjects, namePattern),
	})
	if err := w.fields(root, readers); err != nil {
		return nil, err
	}
	f.Denied.Certificates, f.Denied.JWTSubjects = sortedSet(f.Denied.Certificates), sortedSet(f.Denied.JWTSubjects)
	if f.Callers == nil && len(f.Denied.Certificates)+len(f.Denied.JWTSubjects) > 0 {
		return nil, w.errorf(root, "deny_certificates and deny_jwt_subjects shut nobody out without callers; "+
			"name those who may call")
	}
	return &f, nil
}

// hostLists returns the readers of the keys that the file, a tenant and a caller all have.
func (w *walker) hostLists(into *policy.HostRules) map[string]reader {
	return map[string]reader{
		"allow_hosts": w.nonEmptyList(&into.AllowHosts, pattern,
			`leave it out to allow every host, or write deny_hosts: ["*"] to allow none`),
		"deny_hosts": list(w, &into.DenyHosts, pattern),
		"mode": w.scalar(func(text string) error {
			into.Report = strings.EqualFold(text, "report")
			if !into.Report && !strings.EqualFold(text, "enforce") {
				return errors.New("is neither enforce nor report")
			}
			return nil
		}),
	}
}

func (w *walker) tenants(hosts *map[string]policy.HostRules, limits *map[string]ratelimit.Limit) reader {
	return func(key string, node *yaml.Node) error {
		*hosts, *limits = map[string]policy.HostRules{}, map[string]ratelimit.Limit{}
		return w.pairs(node, strings.TrimSpace, func(name string, at, value *yaml.Node) error {
			if _, err := namePattern(name); err != nil {
				return w.errorf(at, "%s: the name %.300q %v", key, name, err)
			}
			var own policy.HostRules
			var limit ratelimit.Limit
			readers := w.hostLists(&own)
			readers["rate"], readers["burst"] = w.rate(&limit.Rate), w.burst(&limit.Burst)
			err := w.fields(value, readers)
			(*hosts)[name], (*limits)[name] = own, limit
			return err
		})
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
