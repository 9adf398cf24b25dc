// Package policy gives verdicts on webhook URLs, host names and addresses.
// It is pure: it never touches the network, and a Policy never changes.
package policy

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/postern/postern/internal/field"
)

// Rules are an operator's changes to the default policy, which the zero value
// selects: HTTPS on port 443 to a public name with only public addresses.
type Rules struct {
	HostRules

	// OwnDomains are refused, each with its subdomains.
	OwnDomains []string `json:"own_domains,omitempty"`
	// AllowCIDRs lifts the built-in address table, but for its sealed ranges.
	AllowCIDRs []netip.Prefix `json:"allow_cidrs,omitempty"`
	// DenyCIDRs beats AllowCIDRs and DevOrigins.
	DenyCIDRs []netip.Prefix `json:"deny_cidrs,omitempty"`
	// AllowPorts are allowed besides 443.
	AllowPorts []uint16 `json:"allow_ports,omitempty"`
	// DevOrigins, such as "http://localhost:3000", are exempt from the rules
	// on schemes, ports and hosts, and from the built-in address table.
	DevOrigins []string `json:"dev_origins,omitempty"`
	// Orgs and Accounts narrow the host rules for one tenant. Their keys are as in [Names].
	Orgs     map[string]HostRules `json:"orgs,omitempty"`
	Accounts map[string]HostRules `json:"accounts,omitempty"`
	// Callers has an entry for each name that [Policy.For] knows, even one with no lists.
	Callers map[string]HostRules `json:"callers,omitempty"`
	// Routes are for the fetches and tunnels of all callers, and CallerRoutes for those of one.
	// The first that matches the host applies, the caller's first.
	Routes       []Route            `json:"routes,omitempty"`
	CallerRoutes map[string][]Route `json:"caller_routes,omitempty"`

	// Annex is covered by the digest and has no other effect. It lets one
	// digest also name settings that go with these rules, such as rates.
	Annex string `json:"annex,omitempty"`
	// Listeners are the caller's own sockets, which no rule opens. An
	// unspecified address stands for all of loopback; list the machine's other
	// addresses too. They are not part of the digest.
	Listeners []netip.AddrPort `json:"-"`
}

// AllRoutes returns the general routes, and then each caller's.
func (r Rules) AllRoutes() []Route {
	all := slices.Clone(r.Routes)
	for _, name := range slices.Sorted(maps.Keys(r.CallerRoutes)) {
		all = append(all, r.CallerRoutes[name]...)
	}
	return all
}

// Tenant names who is sending. Account may be empty.
type Tenant struct {
	Org     string
	Account string
}

// Policy is a checked set of [Rules], safe for concurrent use.
type Policy struct {
	rules          Rules
	digest         string
	hosts          hostLists
	orgs, accounts Names[*hostLists]
	routes         []hostRoutes

	// callers holds what For returns. Those have caller set, and the one for an unknown name forbidden.
	callers      map[string]*Policy
	unknown      *Policy
	caller       hostLists
	callerRoutes []hostRoutes
	forbidden    bool
}

// New checks rules. An error starts with the JSON name of the field at fault.
func New(rules Rules) (*Policy, error) {
	var p Policy
	var errs [12]error
	var orgs, accounts, callers map[string]*hostLists
	own := &p.rules
	own.OwnDomains, errs[0] = canonical("own_domains", rules.OwnDomains, parseDomain, cmp.Compare)
	own.AllowCIDRs, errs[1] = canonical("allow_cidrs", rules.AllowCIDRs, checkPrefix, netip.Prefix.Compare)
	own.DenyCIDRs, errs[2] = canonical("deny_cidrs", rules.DenyCIDRs, checkPrefix, netip.Prefix.Compare)
	own.AllowPorts, errs[3] = canonical("allow_ports", rules.AllowPorts, checkPort, cmp.Compare)
	own.DevOrigins, errs[4] = canonical("dev_origins", rules.DevOrigins, parseOrigin, cmp.Compare)
	own.HostRules, p.hosts, errs[5] = compileHosts("", rules.HostRules)
	own.Orgs, orgs, errs[6] = compileTenants("orgs", rules.Orgs)
	own.Accounts, accounts, errs[7] = compileTenants("accounts", rules.Accounts)
	own.Callers, callers, errs[8] = compileTenants("callers", rules.Callers)
	own.Routes, p.routes, errs[9] = compileRoutes("routes", rules.Routes)
	var callerRoutes map[string][]hostRoutes
	own.CallerRoutes, callerRoutes, errs[10] = compileCallerRoutes(rules)
	p.orgs, p.accounts = NewNames(orgs), NewNames(accounts)
	own.AllowPorts = slices.DeleteFunc(own.AllowPorts, func(port uint16) bool { return port == httpsPort })
	own.Annex = rules.Annex
	own.Listeners = slices.Clone(rules.Listeners)

	var encoded []byte
	encoded, errs[11] = json.Marshal(own)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(encoded)
	p.digest = "sha256:" + hex.EncodeToString(sum[:])
	p.callers, p.unknown = map[string]*Policy{}, new(Policy)
	*p.unknown = p
	p.unknown.forbidden = true
	for name, lists := range callers {
		view := p
		view.caller, view.callerRoutes, p.callers[name] = *lists, callerRoutes[name], &view
	}
	return &p, nil
}

func compileCallerRoutes(rules Rules) (own map[string][]Route, compiled map[string][]hostRoutes, err error) {
	for _, name := range slices.Sorted(maps.Keys(rules.CallerRoutes)) {
		if _, known := rules.Callers[name]; !known {
			return nil, nil, field.Errorf("caller_routes", "%q is not among the callers", name)
		}
		routes, byHost, err := compileRoutes("callers."+name+".routes", rules.CallerRoutes[name])
		if err != nil {
			return nil, nil, err
		}
		if len(routes) > 0 {
			put(&own, name, routes)
			put(&compiled, name, byHost)
		}
	}
	return own, compiled, nil
}

// For returns the policy with the lists and routes of one of [Rules].Callers added. For a name that is not
// among them it refuses every URL as [Forbidden], and for an empty name it is p.
func (p *Policy) For(caller string) *Policy {
	if caller == "" {
		return p
	}
	return cmp.Or(p.callers[caller], p.unknown)
}

// Rules returns the rules in canonical form: mapped, sorted and without
// repeats. The caller must not change them.
func (p *Policy) Rules() Rules { return p.rules }

// Digest names the policy. Rules that differ only in spelling, or in the order of
// anything but routes, have the same digest.
func (p *Policy) Digest() string { return p.digest }

func canonical[T comparable](name string, given []T, parse func(T) (T, error), compare func(a, b T) int) ([]T, error) {
	var list []T
	for _, entry := range given {
		parsed, err := parse(entry)
		if err != nil {
			return nil, field.Errorf(name, "%q %w", fmt.Sprint(entry), err)
		}
		list = append(list, parsed)
	}
	slices.SortFunc(list, compare)
	return slices.Compact(list), nil
}

func checkPrefix(prefix netip.Prefix) (netip.Prefix, error) {
	switch {
	case !prefix.IsValid():
		return prefix, errors.New("is not an address range")
	case prefix.Addr().Is4In6():
		return prefix, errors.New("is IPv4-mapped and would match nothing; write it as an IPv4 range")
	}
	return prefix.Masked(), nil
}

func checkPort(port uint16) (uint16, error) {
	if port == 0 {
		return 0, errors.New("is not a port from 1 to 65535")
	}
	return port, nil
}
