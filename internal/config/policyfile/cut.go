package policyfile

import (
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Cutter makes, of one policy, a policy for each caller that tells nothing of the others. It works on
// the YAML, so a key that it does not know is passed on. It is safe for concurrent use.
type Cutter struct {
	file *File
	root *yaml.Node
}

// NewCutter checks the text of the file of that name.
func NewCutter(name string, text []byte) (*Cutter, error) {
	file, document, err := parseForEditing(name, text)
	if err != nil {
		return nil, err
	}
	root := document.Content[0]
	dropComments(root)
	return &Cutter{file, root}, nil
}

// For returns the general rules, the one caller without its identities, and the tenants that it can
// act for. If the policy has callers and this is none of them, nobody may call under the result.
func (c *Cutter) For(name string) ([]byte, error) {
	if c.file.Callers == nil {
		return yaml.Marshal(c.root)
	}
	orgs, accounts := c.tenantsOf(name)
	root := only(c.root, isNoneOf("deny_certificates", "deny_jwt_subjects"))
	for pair := range slices.Chunk(root.Content, 2) {
		switch strings.ToLower(pair[0].Value) {
		case "orgs":
			pair[1] = only(pair[1], overlapsAny(orgs))
		case "accounts":
			pair[1] = only(pair[1], overlapsAny(accounts))
		case "callers":
			pair[1] = only(pair[1], func(key string) bool { return key == name })
			if own := pair[1].Content; len(own) > 0 {
				own[1] = only(own[1], isNoneOf("token_sha256", "certificates", "jwt_subjects"))
			}
		}
	}
	return yaml.Marshal(root)
}

// tenantsOf returns patterns that cover every organization and account that a caller can act for.
func (c *Cutter) tenantsOf(name string) (orgs, accounts []string) {
	caller, exists := c.file.Callers[name]
	switch {
	case !exists:
		return nil, nil
	case slices.Contains(caller.Can, "admin"):
		return []string{"*"}, []string{"*"}
	}
	orgs = append([]string{name}, caller.Orgs...)
	if len(caller.Accounts) > 0 {
		return orgs, caller.Accounts
	}
	return orgs, orgs
}

// overlapsAny returns a test of whether some name matches both a pattern and one of these.
func overlapsAny(patterns []string) func(string) bool {
	covers := func(pattern, other string) bool {
		prefix, isPattern := strings.CutSuffix(pattern, "*")
		return pattern == other || isPattern && strings.HasPrefix(other, prefix)
	}
	return func(pattern string) bool {
		return slices.ContainsFunc(patterns, func(own string) bool {
			return covers(own, pattern) || covers(pattern, own)
		})
	}
}

func isNoneOf(keys ...string) func(string) bool {
	return func(key string) bool { return !slices.Contains(keys, strings.ToLower(key)) }
}

// only returns a new mapping, with the entries whose keys pass.
func only(mapping *yaml.Node, passes func(key string) bool) *yaml.Node {
	kept := &yaml.Node{Kind: yaml.MappingNode}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if passes(strings.TrimSpace(pair[0].Value)) {
			kept.Content = append(kept.Content, pair...)
		}
	}
	return kept
}

// dropComments removes what may speak of another caller.
func dropComments(node *yaml.Node) {
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	// Inside braces, the library would write a missing value as an empty text.
	node.Style &^= yaml.FlowStyle
	for _, child := range node.Content {
		dropComments(child)
	}
}
