package auth

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"math"
	"strings"

	"github.com/postern/postern/internal/config/policyfile"
	"github.com/postern/postern/policy"
)

// TokenCaller is the name of POSTERN_TOKEN's holder, once the policy has callers.
const TokenCaller = "admin"

// Directory has the callers of one policy, by name and by each identity. It never changes.
type Directory struct {
	byName    map[string]*Caller
	byToken   map[policyfile.TokenHash]*Caller
	bySubject policy.Names[claim]
	// A certificate's names are kept apart by kind, so that none can pass for one of another.
	byURI, byDNS, byCN policy.Names[claim]
	// open is set if there is nothing by which to know a caller.
	open bool
	// token is POSTERN_TOKEN's holder, or nil.
	token *Caller
}

// claim is a caller's pattern. Of two that match, the one of higher rank is the more exact.
type claim struct {
	caller *Caller
	rank   int
}

func newClaim(c *Caller, pattern string) claim {
	if strings.HasSuffix(pattern, "*") {
		return claim{c, len(pattern)}
	}
	return claim{c, math.MaxInt}
}

// NewDirectory joins a policy file's callers and POSTERN_TOKEN, which may be empty.
func NewDirectory(declared map[string]policyfile.Caller, token string) (*Directory, error) {
	d := &Directory{
		byName: map[string]*Caller{}, byToken: map[policyfile.TokenHash]*Caller{},
		open: len(declared) == 0 && token == "",
	}
	subjects, uris, dnsNames, commonNames := map[string]claim{}, map[string]claim{}, map[string]claim{},
		map[string]claim{}
	for name, entry := range declared {
		c := newCaller(name, entry)
		d.byName[name] = c
		for _, hash := range entry.TokenHashes {
			d.byToken[hash] = c
		}
		for _, subject := range entry.JWTSubjects {
			subjects[subject] = newClaim(c, subject)
		}
		for _, pattern := range entry.Certificates {
			switch name, isCN := strings.CutPrefix(pattern, policyfile.CommonName); {
			case pattern == "*":
				uris["*"], dnsNames["*"] = newClaim(c, "*"), newClaim(c, "*")
				commonNames["*"] = cmp.Or(commonNames["*"], newClaim(c, "*"))
			case isCN:
				commonNames[name] = newClaim(c, name)
			case strings.Contains(pattern, ":"):
				uris[pattern] = newClaim(c, pattern)
			default:
				dnsNames[pattern] = newClaim(c, pattern)
			}
		}
	}
	d.bySubject, d.byURI = policy.NewNames(subjects), policy.NewNames(uris)
	d.byDNS, d.byCN = policy.NewNames(dnsNames), policy.NewNames(commonNames)
	if token == "" {
		return d, nil
	}
	return d, d.addToken(token, declared)
}

func newCaller(name string, entry policyfile.Caller) *Caller {
	c := &Caller{name: name, declared: true, keys: newGrant(entry.Keys...)}
	for _, right := range entry.Can {
		c.rights = append(c.rights, Right(right))
	}
	switch {
	case c.May(Admin) == nil:
		c.orgs = newGrant("*")
	case len(entry.Orgs) == 0:
		c.orgs = newGrant(name)
	default:
		c.orgs = newGrant(entry.Orgs...)
	}
	if c.accounts = c.orgs; len(entry.Accounts) > 0 {
		c.accounts = newGrant(entry.Accounts...)
	}
	return c
}

func (d *Directory) addToken(token string, declared map[string]policyfile.Caller) error {
	hash := HashToken(token)
	if other := d.byToken[hash]; other != nil {
		return fmt.Errorf("%s: token_sha256: has the hash of POSTERN_TOKEN, which is the caller %q already; "+
			"unset that, or use another token", declared[other.name].Place, TokenCaller)
	}
	if namesake := d.byName[TokenCaller]; namesake != nil && namesake.May(Admin) != nil {
		return fmt.Errorf("%s: the name %q is also that of POSTERN_TOKEN, which can do everything; rename this caller",
			declared[TokenCaller].Place, TokenCaller)
	}
	d.token = new(*unrestricted)
	if d.byToken[hash] = d.token; len(declared) > 0 {
		d.token.name = TokenCaller
	}
	return nil
}

// HashToken returns what the policy file knows a token by. Comparing hashes takes a time that
// tells nothing of the token, not even its length.
func HashToken(token string) policyfile.TokenHash { return sha256.Sum256([]byte(token)) }

// Open reports whether anyone who can connect may call.
func (d *Directory) Open() bool { return d.open }

// HasCallers reports whether the policy file declares any.
func (d *Directory) HasCallers() bool { return len(d.byName) > 0 }

// Named returns a caller for work that has no credential, such as a stored delivery. An empty
// name is that of work from before there were callers. It returns nil for one that is gone.
func (d *Directory) Named(name string) *Caller {
	switch {
	case name == "":
		return unrestricted
	case name == TokenCaller && d.token != nil:
		return d.token
	}
	return d.byName[name]
}

// ofCertificate returns nil too if two callers have an equal claim.
func (d *Directory) ofCertificate(certificate *x509.Certificate) *Caller {
	var best claim
	consider := func(names policy.Names[claim], name string) {
		switch next, _ := names.Find(name); {
		case next.rank > best.rank:
			best = next
		case next.rank == best.rank && next.caller != best.caller:
			best.caller = nil
		}
	}
	for _, uri := range certificate.URIs {
		consider(d.byURI, uri.String())
	}
	for _, name := range certificate.DNSNames {
		consider(d.byDNS, strings.ToLower(name))
	}
	consider(d.byCN, certificate.Subject.CommonName)
	return best.caller
}
