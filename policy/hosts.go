package policy

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/field"
)

// HostRules are lists of host patterns. "a.example.com" matches that host
// alone, "*.example.com" every subdomain at any depth, and "*" every host. A
// "*" anywhere else matches within one label, as in "eu-*.example.com".
type HostRules struct {
	// AllowHosts, unless empty, refuses every host that it does not match.
	AllowHosts []string `json:"allow_hosts,omitempty"`
	// DenyHosts beats every allow list, and applies to CNAME targets too.
	DenyHosts []string `json:"deny_hosts,omitempty"`
	// DirectHosts are reached without the proxy, and so no verdict depends on them; see [Policy.IsDirect].
	DirectHosts []string `json:"direct_hosts,omitempty"`
	// Report lets a host through that AllowHosts does not match, with [Verdict].WouldRefuse set.
	Report bool `json:"report,omitempty"`
}

type hostLists struct {
	allow, deny, direct patternSet
	report              bool
}

type patternSet struct {
	field string
	exact map[string]string
	// parents holds "example.com" for "*.example.com".
	parents map[string]string
	globs   []string
}

// compileTenants returns the lists of every name, and the rules of those that have an effect.
func compileTenants(fieldName string, tenants map[string]HostRules) (map[string]HostRules, map[string]*hostLists, error) {
	rules, lists := map[string]HostRules{}, map[string]*hostLists{}
	names := slices.Sorted(maps.Keys(tenants))
	// An entry with no lists still keeps a pattern's from applying.
	hasPatterns := slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, "*") })
	for _, name := range names {
		if name == "" {
			return nil, nil, field.Errorf(fieldName, "a name is empty")
		}
		own, compiled, err := compileHosts(fieldName+"."+name+".", tenants[name])
		if err != nil {
			return nil, nil, err
		}
		lists[name] = &compiled
		if hasPatterns || len(own.AllowHosts)+len(own.DenyHosts)+len(own.DirectHosts) > 0 {
			rules[name] = own
		}
	}
	return rules, lists, nil
}

func compileHosts(scope string, given HostRules) (HostRules, hostLists, error) {
	allowField, denyField := scope+"allow_hosts", scope+"deny_hosts"
	allowed, allowErr := canonical(allowField, given.AllowHosts, parsePattern, cmp.Compare)
	denied, denyErr := canonical(denyField, given.DenyHosts, parsePattern, cmp.Compare)
	lists := hostLists{allow: newPatternSet(allowField, allowed), deny: newPatternSet(denyField, denied)}
	direct, directErr := canonical(scope+"direct_hosts", given.DirectHosts, parsePattern, cmp.Compare)
	lists.direct = newPatternSet(scope+"direct_hosts", direct)
	lists.report = given.Report && len(allowed) > 0
	rules := HostRules{AllowHosts: allowed, DenyHosts: denied, DirectHosts: direct, Report: lists.report}
	return rules, lists, errors.Join(allowErr, denyErr, directErr)
}

func parsePattern(text string) (string, error) {
	pattern, err := mapTyped(strings.TrimSpace(text), "*")
	if err != nil {
		return "", err
	}
	if endsInNumber(pattern) {
		return "", errors.New("is an address, not a host name; list it under allow_cidrs or deny_cidrs")
	}
	if strings.Contains(pattern, "**") {
		return "", errors.New(`has "**"; one "*." at the start matches at any depth`)
	}
	for label := range strings.SplitSeq(pattern, ".") {
		if strings.HasPrefix(label, "xn--") && strings.Contains(label, "*") {
			return "", errors.New("has a * inside an international label, where it cannot match")
		}
	}
	return pattern, nil
}

func newPatternSet(field string, patterns []string) patternSet {
	set := patternSet{field: field}
	for _, pattern := range patterns {
		parent, isSubtree := strings.CutPrefix(pattern, "*.")
		switch {
		case strings.Contains(parent, "*"):
			set.globs = append(set.globs, pattern)
		case isSubtree:
			put(&set.parents, parent, field+":"+pattern)
		default:
			put(&set.exact, pattern, field+":"+pattern)
		}
	}
	return set
}

func (s patternSet) empty() bool { return len(s.exact)+len(s.parents)+len(s.globs) == 0 }

// match returns the name of the rule that matches host.
func (s patternSet) match(host string) (rule string, found bool) {
	if s.empty() {
		return "", false
	}
	if rule, found := s.exact[host]; found {
		return rule, true
	}
	for domain := range domainsOf(host) {
		if rule, found := s.parents[domain]; found && domain != host {
			return rule, true
		}
	}
	for _, glob := range s.globs {
		if matchGlob(glob, host) {
			return s.field + ":" + glob, true
		}
	}
	return "", false
}

func matchGlob(glob, host string) bool {
	patterns, labels := strings.Split(glob, "."), strings.Split(host, ".")
	if patterns[0] == "*" && len(labels) > len(patterns) {
		labels = labels[len(labels)-len(patterns):]
	}
	return slices.EqualFunc(patterns, labels, func(pattern, label string) bool {
		matched, _ := path.Match(pattern, label) // parsePattern admits no syntax but "*".
		return matched
	})
}

// noLists allows and denies nothing.
var noLists hostLists

func (p *Policy) listsFor(tenant Tenant) [4]*hostLists {
	org, _ := p.orgs.Find(tenant.Org)
	account, _ := p.accounts.Find(tenant.Account)
	return [...]*hostLists{&p.hosts, &p.caller, cmp.Or(org, &noLists), cmp.Or(account, &noLists)}
}

func judgeReserved(host string) Verdict {
	if !strings.Contains(host, ".") {
		return deny(ReservedName, "reserved_names:single_label",
			"%s is a single label, which only a private network can resolve; use a public DNS name", host)
	}
	if domain, found := coveringDomain(reservedDomains, host); found {
		return deny(ReservedName, "reserved_names:"+domain,
			"%s is reserved for private or special use, with all names under it; use a public DNS name", domain)
	}
	return allow(defaultRule)
}

func (p *Policy) judgeHost(host string, tenant Tenant) Verdict {
	if verdict := p.judgeDenials(host, tenant); !verdict.Allowed {
		verdict.Detail = host + " " + verdict.Detail
		return verdict
	}
	verdict := allow(defaultRule)
	for _, lists := range p.listsFor(tenant) {
		switch rule, found := lists.allow.match(host); {
		case found:
			verdict = verdict.And(allow(rule))
		case lists.report:
			verdict = verdict.And(Verdict{Allowed: true, Rule: lists.allow.field, WouldRefuse: HostNotAllowed})
		case !lists.allow.empty():
			return deny(HostNotAllowed, lists.allow.field, "%s matches no entry of %s; ask the operator to add it",
				host, lists.allow.field)
		}
	}
	return verdict
}

// judgeDenials applies the rules that hold for aliases as well as for a URL's
// own host. The detail of a refusal reads on from the name.
func (p *Policy) judgeDenials(name string, tenant Tenant) Verdict {
	if domain, found := coveringDomain(p.rules.OwnDomains, name); found {
		return deny(OwnDomain, "own_domains:"+domain,
			"is in %s, one of the sender's own domains; use a receiver outside it", domain)
	}
	for _, lists := range p.listsFor(tenant) {
		if rule, found := lists.deny.match(name); found {
			return deny(HostDenied, rule, "matches an entry of %s; use another receiver, or ask the operator",
				lists.deny.field)
		}
	}
	return allow(defaultRule)
}

// IsDirect reports whether the general DirectHosts, or the caller's, match a name. That must be in lower case, with
// no trailing dot.
func (p *Policy) IsDirect(name string) bool {
	_, general := p.hosts.direct.match(name)
	_, own := p.caller.direct.match(name)
	return general || own
}
