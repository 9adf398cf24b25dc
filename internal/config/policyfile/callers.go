package policyfile

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// CommonName starts a pattern of certificates that is for their subject's CN.
const CommonName = "CN="

// rights are the values of "can".
var rights = []string{"send", "fetch", "tunnel", "publish", "read", "manage", "admin"}

// TokenHash is the SHA-256 of a token.
type TokenHash [sha256.Size]byte

// MarshalText writes hex.
func (h TokenHash) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, h[:]), nil }

// Caller is an entry of "callers", but for its host lists and routes. Each list is sorted and has no repeats.
type Caller struct {
	// Place is the file and line of its name.
	Place string `json:"-"`

	TokenHashes  []TokenHash `json:"token_sha256,omitempty"`
	Certificates []string    `json:"certificates,omitempty"`
	JWTSubjects  []string    `json:"jwt_subjects,omitempty"`

	Can      []string `json:"can,omitempty"`
	Orgs     []string `json:"orgs,omitempty"`
	Accounts []string `json:"accounts,omitempty"`
	Keys     []string `json:"keys,omitempty"`
}

// HasIdentity reports whether a request can be this caller's.
func (c Caller) HasIdentity() bool {
	return len(c.TokenHashes)+len(c.Certificates)+len(c.JWTSubjects) > 0
}

func (w *walker) callers(rules *policy.Rules, callers *map[string]Caller) reader {
	return func(key string, node *yaml.Node) error {
		rules.Callers, *callers = map[string]policy.HostRules{}, map[string]Caller{}
		rules.CallerRoutes = map[string][]policy.Route{}
		if node.Kind == yaml.SequenceNode && len(node.Content) == 0 {
			return nil
		}
		owners := map[identity]string{}
		return w.pairs(node, strings.TrimSpace, func(name string, at, value *yaml.Node) (err error) {
			if !CanNameCaller(name) {
				return w.errorf(at, "%s: a name must be text of 1 to 256 bytes, without * or curly quotes", key)
			}
			var routes []policy.Route
			rules.Callers[name], (*callers)[name], err = w.caller(name, at, value, owners, &routes)
			if len(routes) > 0 {
				rules.CallerRoutes[name] = routes
			}
			return err
		})
	}
}

// CanNameCaller reports whether a file can have a caller of exactly this name.
func CanNameCaller(name string) bool {
	_, err := namePattern(name)
	return err == nil && !strings.Contains(name, "*") && name == strings.TrimSpace(name)
}

// identity is an entry that only one caller may have, and the key of its list.
type identity struct{ key, value string }

// exclusive wraps the parser of a list of identities.
func exclusive[T any](
	owners map[identity]string, caller, key string, parse func(string) (T, error),
) func(string) (T, error) {
	return func(text string) (T, error) {
		value, err := parse(text)
		id := identity{key, fmt.Sprint(value)}
		if owner, taken := owners[id]; err == nil && taken && owner != caller {
			return value, fmt.Errorf("is already that of the caller %q; two callers cannot share an identity", owner)
		}
		owners[id] = caller
		return value, err
	}
}

func (w *walker) caller(
	name string, at, node *yaml.Node, owners map[identity]string, routes *[]policy.Route,
) (hosts policy.HostRules, c Caller, err error) {
	c.Place = fmt.Sprintf("%s:%d", w.name, at.Line)
	// A token may be pasted under any of these keys, so no error quotes a value.
	w.quiet = true
	defer func() { w.quiet = false }()
	const ifEmpty = "give a name, or leave the key out for the default"
	readers := w.hostLists(&hosts)
	maps.Copy(readers, map[string]reader{
		"direct_hosts": list(w, &hosts.DirectHosts, pattern),
		"token_sha256": list(w, &c.TokenHashes, exclusive(owners, name, "token", tokenHash)),
		"certificates": list(w, &c.Certificates, exclusive(owners, name, "certificate", certificatePattern)),
		"jwt_subjects": list(w, &c.JWTSubjects, exclusive(owners, name, "subject", namePattern)),
		"can":          list(w, &c.Can, right),
		"routes":       w.routes(routes),
		"orgs":         w.nonEmptyList(&c.Orgs, namePattern, ifEmpty),
		"accounts":     w.nonEmptyList(&c.Accounts, namePattern, ifEmpty),
		"keys":         list(w, &c.Keys, namePattern),
	})
	if err := w.fields(node, readers); err != nil {
		return hosts, c, err
	}
	if slices.Contains(c.Can, "admin") && len(c.Orgs)+len(c.Accounts) > 0 {
		return hosts, c, w.errorf(at, "%q can admin, which is for every organization; "+
			"remove that, or its orgs and accounts", name)
	}
	slices.SortFunc(c.TokenHashes, func(a, b TokenHash) int { return bytes.Compare(a[:], b[:]) })
	c.TokenHashes = slices.Compact(c.TokenHashes)
	for _, names := range []*[]string{&c.Certificates, &c.JWTSubjects, &c.Can, &c.Orgs, &c.Accounts, &c.Keys} {
		*names = sortedSet(*names)
	}
	return hosts, c, nil
}

func right(text string) (string, error) {
	text = strings.ToLower(text)
	if !slices.Contains(rights, text) {
		return "", fmt.Errorf("is not a right; a list such as [send, read] has some of %s", strings.Join(rights, ", "))
	}
	return text, nil
}

// tokenHash also takes the " -" with which sha256sum names its input.
func tokenHash(text string) (hash TokenHash, err error) {
	raw, err := hex.DecodeString(strings.TrimRight(strings.TrimSuffix(text, "-"), " *"))
	if err != nil || len(raw) != len(hash) {
		return hash, fmt.Errorf("has %s, and is not the 64 hex digits of a SHA-256; "+
			"give the hash that postern token prints, and never the token", wire.Plural(len(text), "character"))
	}
	hash = TokenHash(raw)
	if hash == sha256.Sum256(nil) || hash == sha256.Sum256([]byte("\n")) {
		return hash, errors.New("is the hash of an empty token; was a variable unset?")
	}
	return hash, nil
}

var (
	// sanLabel is how openssl prints the kind of a name.
	sanLabel = regexp.MustCompile(`(?i)^(DNS|URI): *([^/])`)
	// furtherAttribute follows the CN in a whole subject.
	furtherAttribute = regexp.MustCompile(`(?i)[,/] *[a-z]+ *=`)
)

func certificatePattern(text string) (string, error) {
	text = sanLabel.ReplaceAllString(text, "$2")
	switch kind, name, hasKind := strings.Cut(text, "="); {
	case !strings.Contains(kind, ":") && furtherAttribute.MatchString(name):
		return "", errors.New("is a whole subject; give only CN=name")
	case hasKind && strings.EqualFold(strings.TrimSpace(kind), "CN"):
		name, err := namePattern(strings.TrimSpace(name))
		return CommonName + name, err
	case strings.Contains(text, ":"):
		return namePattern(text)
	case hasKind:
		return "", errors.New("is not a URI, a DNS name or CN=name")
	}
	return namePattern(strings.ToLower(text))
}

// namePattern reads an exact name, or one that ends in "*".
func namePattern(text string) (string, error) {
	switch first, _ := utf8.DecodeRuneInString(text); {
	case (proxy.Sender{Org: text}).Validate() != nil:
		return "", errors.New("must be text of 1 to 256 bytes, without control characters")
	case strings.Contains(strings.TrimSuffix(text, "*"), "*"):
		return "", errors.New("has a * before its end; a pattern is an exact name, or ends in *")
	case unicode.Is(unicode.Quotation_Mark, first): // It would be taken for part of the name, and never match.
		return "", errors.New("has curly quotes; use straight ones")
	}
	return text, nil
}

func sortedSet(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}
