package policyfile

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// List names an allow_hosts: that of an entry of "callers", "orgs" or "accounts", or, if zero, the general one.
type List struct{ Group, Name string }

func (l List) String() string {
	if l.Group == "" {
		return "allow_hosts"
	}
	return l.Group + "." + l.Name + ".allow_hosts"
}

// Compare orders lists by group, then by name.
func (l List) Compare(other List) int {
	return cmp.Or(cmp.Compare(l.Group, other.Group), cmp.Compare(l.Name, other.Name))
}

// Enforce returns the file with hosts added to some lists, and the mode of each removed. It keeps comments.
// Aliases are written out, so that no other list grows with them.
func Enforce(name string, text []byte, additions map[List][]string) ([]byte, error) {
	_, document, err := parseForEditing(name, text)
	if err != nil {
		return nil, err
	}
	for _, list := range slices.SortedFunc(maps.Keys(additions), List.Compare) {
		owner := document.Content[0]
		if list.Group != "" {
			owner = valueOf(valueOf(owner, list.Group, strings.ToLower), list.Name, strings.TrimSpace)
		}
		if at := indexOf(owner, "mode", strings.ToLower); at >= 0 {
			owner.Content = slices.Delete(owner.Content, at, at+2)
		}
		addTo(valueOf(owner, "allow_hosts", strings.ToLower), additions[list])
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(document); err != nil {
		return nil, err
	}
	_, err = Parse("the new policy", out.Bytes())
	return out.Bytes(), err
}

func indexOf(mapping *yaml.Node, key string, tidy func(string) string) int {
	for i := 0; i < len(mapping.Content); i += 2 {
		if tidy(mapping.Content[i].Value) == key {
			return i
		}
	}
	return -1
}

// valueOf adds the key if it is missing. It has the mapping written a key to a line, which a diff shows best.
func valueOf(mapping *yaml.Node, key string, tidy func(string) string) *yaml.Node {
	mapping.Kind, mapping.Tag, mapping.Style = yaml.MappingNode, "", 0
	if at := indexOf(mapping, key, tidy); at >= 0 {
		return keepComment(mapping.Content[at], mapping.Content[at+1])
	}
	value := new(yaml.Node)
	mapping.Content = append(mapping.Content, textNode(key), value)
	return value
}

// keepComment moves the comment at the end of a value's line to its key, where it outlives a change of style.
func keepComment(key, value *yaml.Node) *yaml.Node {
	key.LineComment, value.LineComment = cmp.Or(key.LineComment, value.LineComment), ""
	return value
}

func addTo(list *yaml.Node, hosts []string) {
	if list.Kind == yaml.ScalarNode {
		list.Content = []*yaml.Node{textNode(list.Value)}
	}
	list.Kind, list.Tag, list.Style = yaml.SequenceNode, "", 0
	for _, host := range hosts {
		list.Content = append(list.Content, textNode(host))
	}
}

// textNode is written in quotes wherever it would otherwise be read as anything but that text.
func textNode(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if text == "<<" { // The library takes it for a merge on reading, but not on writing.
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}
