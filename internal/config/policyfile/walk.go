package policyfile

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxValues bounds what aliases can make of a small file.
const maxValues = 200_000

// walker reads nodes itself, because decoding into a struct loses the lines of
// values, minds the case of keys and drops empty entries without a word.
type walker struct {
	name   string
	values int
	// quiet keeps the file's own text out of errors.
	quiet bool
}

// reader takes the value of one key.
type reader func(key string, node *yaml.Node) error

func (w *walker) errorf(at *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", w.name, at.Line, fmt.Sprintf(format, args...))
}

// quote returns a text as an error shows it.
func (w *walker) quote(text, otherwise string) string {
	if w.quiet && !tooShortForASecret.MatchString(text) {
		return otherwise
	}
	return fmt.Sprintf("%.300q", text)
}

func (w *walker) quoteValue(key, text string) string {
	if key == "token_sha256" {
		return "this value"
	}
	return w.quote(text, "this value")
}

// tooShortForASecret lets an error still show a misspelt key or right.
var tooShortForASecret = regexp.MustCompile(`^[a-zA-Z_]{0,14}$`)

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// pairs visits a mapping's entries, by their tidied keys.
func (w *walker) pairs(
	node *yaml.Node, tidy func(string) string, visit func(key string, at, value *yaml.Node) error,
) error {
	if node.Kind != yaml.MappingNode && !isNull(node) {
		return w.errorf(node, `expected lines of "key: value" here; `+
			`check the indentation, and the space after each colon`)
	}
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		at, key := pair[0], tidy(resolve(pair[0]).Value)
		if at.ShortTag() == "!!merge" {
			return w.errorf(at, "<< is not supported; use an alias for a whole list or tenant")
		}
		if line, twice := seen[key]; twice {
			return w.errorf(at, "%.64q is already given on line %d; keep one", key, line)
		}
		seen[key] = at.Line
		if err := visit(key, at, resolve(pair[1])); err != nil {
			return err
		}
	}
	return nil
}

// fields does not trim keys: one indented with no-break spaces would pass for a
// key of the level above.
func (w *walker) fields(node *yaml.Node, readers map[string]reader) error {
	return w.pairs(node, strings.ToLower, func(key string, at, value *yaml.Node) error {
		read, known := readers[key]
		if !known {
			return w.errorf(at, "unknown key %s; the keys here are %s", w.quote(key, "here"),
				strings.Join(slices.Sorted(maps.Keys(readers)), ", "))
		}
		return read(key, value)
	})
}

// scalar reads one value. The error of parse reads on from the quoted text.
func (w *walker) scalar(parse func(text string) error) reader {
	return func(key string, node *yaml.Node) error {
		w.values++
		switch {
		case w.values > maxValues:
			return w.errorf(node, "the file has more than %d values", maxValues)
		case node.Kind != yaml.ScalarNode:
			return w.errorf(node, "%s: expected one value here; if it is one, put it in quotes", key)
		case node.Style&yaml.TaggedStyle != 0:
			return w.errorf(node, "%s: a value cannot start with !", key)
		case isNull(node):
			return w.errorf(node, "%s: a value is missing", key)
		}
		text := strings.TrimSpace(node.Value)
		if err := parse(text); err != nil {
			return w.errorf(node, "%s: %s %v", key, w.quoteValue(key, text), err)
		}
		return nil
	}
}

// list takes a lone value as a list of one.
func list[T any](w *walker, into *[]T, parse func(string) (T, error)) reader {
	readEntry := w.scalar(func(text string) error {
		entry, err := parse(text)
		*into = append(*into, entry)
		return err
	})
	return func(key string, node *yaml.Node) error {
		if node.Kind != yaml.SequenceNode && !isNull(node) {
			err := readEntry(key, node)
			if err == nil && node.Style == 0 && strings.Contains(node.Value, ",") {
				return w.errorf(node, "%s: has a comma; write several as [a, b], or put one name in quotes", key)
			}
			return err
		}
		for _, entry := range node.Content {
			if err := readEntry(key, resolve(entry)); err != nil {
				return err
			}
		}
		return nil
	}
}

// nonEmptyList refuses an empty list, which some mean as "all" and some as "none". advice says what to write instead.
func (w *walker) nonEmptyList(into *[]string, parse func(string) (string, error), advice string) reader {
	return func(key string, node *yaml.Node) error {
		if err := list(w, into, parse)(key, node); err != nil || len(*into) > 0 {
			return err
		}
		return w.errorf(node, "%s: is empty; %s", key, advice)
	}
}
