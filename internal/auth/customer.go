package auth

import (
	"strings"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
)

// ForCustomer returns the caller that a session of the portal is, if c may grant one: it reads, and
// perhaps manages, one organization. With an account, it acts for no other. It keeps c's name, and so
// c's host lists.
func (c *Caller) ForCustomer(who policy.Tenant, readOnly bool) (*Caller, error) {
	if err := c.May(Manage); err != nil {
		return nil, err
	}
	if err := c.MayActFor(who); err != nil {
		return nil, err
	}
	// A grant would take either for a pattern.
	if who.Org == "" || strings.HasSuffix(who.Org, "*") || strings.HasSuffix(who.Account, "*") {
		return nil, wire.Invalidf(`the portal is for one organization, and no name may end in "*"`).In("org", "account")
	}
	customer := &Caller{name: c.name, declared: true, customer: true, rights: []Right{Read}, orgs: newGrant(who.Org)}
	if customer.accounts = c.accounts; who.Account != "" {
		customer.accounts = newGrant(who.Account)
	}
	if !readOnly {
		customer.rights = append(customer.rights, Manage)
	}
	return customer, nil
}

// IsCustomer reports whether c came from [Caller.ForCustomer].
func (c *Caller) IsCustomer() bool { return c != nil && c.customer }

// LinkMaker is [Directory.Named] for who made a link to the portal. One from before there were
// callers is nobody's once there are.
func (d *Directory) LinkMaker(name string) *Caller {
	if name == "" && d.HasCallers() {
		return nil
	}
	return d.Named(name)
}
