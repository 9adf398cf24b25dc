package policy

import (
	"errors"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// The limits of RFC 1035, section 2.3.4, for a name written without its root.
const (
	maxNameBytes  = 253
	maxLabelBytes = 63
)

// hostProfile maps as browsers do. The stock profiles refuse names that work,
// such as a_b and pr--42.
var hostProfile = idna.New(idna.MapForLookup(), idna.BidiRule(), idna.StrictDomainName(false), idna.CheckHyphens(false))

// mapName returns a name in lower-case ASCII without its trailing dot. It may
// hold letters, digits, "-", "_" and the characters in extra.
func mapName(name, extra string) (string, error) {
	mapped, err := hostProfile.ToASCII(name)
	if err != nil || !utf8.ValidString(name) {
		return "", errors.New("is not a valid international name")
	}
	mapped = strings.TrimSuffix(mapped, ".")
	switch {
	case mapped == "":
		return "", errors.New("is empty")
	case len(mapped) > maxNameBytes:
		return "", errors.New("is longer than 253 characters")
	}
	for label := range strings.SplitSeq(mapped, ".") {
		switch {
		case label == "":
			return "", errors.New("has a dot with no label before it")
		case len(label) > maxLabelBytes:
			return "", errors.New("has a label longer than 63 characters")
		case strings.ContainsFunc(label, func(r rune) bool {
			return !inHostName(r) && !strings.ContainsRune(extra, r)
		}):
			return "", errors.New("has a character that no host name may have")
		}
	}
	return mapped, nil
}

func inHostName(r rune) bool {
	return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' || r == '-' || r == '_'
}

// parseDomain also takes ".example.com" and "*.example.com", which is how
// other tools spell a domain with its subdomains.
func parseDomain(text string) (string, error) {
	text = strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(text), "*."), ".")
	return mapTyped(text, "")
}

// mapTyped is mapName for a rule, which a slip of typing would turn into one
// that never matches.
func mapTyped(text, extra string) (string, error) {
	switch first, _ := utf8.DecodeRuneInString(text); {
	case strings.ContainsFunc(text, func(r rune) bool { return unicode.Is(unicode.Quotation_Mark, r) }):
		return "", errors.New("has a quotation mark; remove it, or in a file use straight ones")
	case unicode.Is(unicode.Dash, first):
		return "", errors.New(`starts with a dash; an entry of a list starts with "-" and a space`)
	}
	return mapName(text, extra)
}

// domainsOf yields a name and then each of its parents.
func domainsOf(name string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for rest, more := name, true; more && yield(rest); {
			_, rest, more = strings.Cut(rest, ".")
		}
	}
}

// coveringDomain finds the entry of a sorted list that is name or its parent.
func coveringDomain(sorted []string, name string) (string, bool) {
	for domain := range domainsOf(name) {
		if _, found := slices.BinarySearch(sorted, domain); found {
			return domain, true
		}
	}
	return "", false
}

// reservedDomains holds IANA's special-use domain names, all of .arpa, and the
// suffixes that private networks use by custom. It is sorted.
var reservedDomains = []string{
	"alt", "arpa", "consul", "corp", "example", "example.com", "example.net", "example.org", "home", "internal",
	"intranet", "invalid", "lan", "local", "localdomain", "localhost", "onion", "private", "svc", "test",
}

// ReservedDomains lists the domains that are always refused, each with its
// subdomains. So is any name of a single label.
func ReservedDomains() []string { return slices.Clone(reservedDomains) }
