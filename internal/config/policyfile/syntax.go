package policyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Document reads the YAML of another kind of file, with the hints that a policy file's syntax gets.
func Document(name string, text []byte) (*yaml.Node, error) {
	return (&walker{name: name}).document(text)
}

// document returns the root of the one document.
func (w *walker) document(text []byte) (*yaml.Node, error) {
	found, err := documents(text)
	switch {
	case err != nil:
		return nil, w.syntaxError(text, err)
	case len(found) == 0: // An editor that saves in place empties the file first.
		return nil, fmt.Errorf("%s: is empty; for no rules, write {}", w.name)
	case len(found) > 1:
		return nil, w.errorf(found[1], "a second document starts here; remove the ---")
	}
	return found[0].Content[0], nil
}

// documents returns the first two that are not empty. The library takes care of
// byte-order marks, UTF-16 and line ends.
func documents(text []byte) (found []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); len(found) < 2; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if !isNull(document.Content[0]) {
			found = append(found, &document)
		}
	}
	return found, nil
}

// parseForEditing returns what a file says, and its document with each alias written out.
func parseForEditing(name string, text []byte) (*File, *yaml.Node, error) {
	file, err := Parse(name, text) // It bounds what the aliases make.
	if err != nil {
		return nil, nil, err
	}
	found, err := documents(text)
	if err != nil {
		return nil, nil, err
	}
	return file, withoutAliases(found[0]), nil
}

func withoutAliases(node *yaml.Node) *yaml.Node {
	copied := *resolve(node)
	copied.Anchor, copied.Content = "", slices.Clone(copied.Content)
	for i, child := range copied.Content {
		copied.Content[i] = withoutAliases(child)
	}
	return &copied
}

// unwanted is the library's own prefix, and the name of an alias, which may be a pasted token.
var unwanted = regexp.MustCompile(`^yaml: (line \d+: )?| '[\w-]{20,}'`)

// slips are the usual causes of a syntax error, which the library's words do not name.
var slips = []struct {
	sign   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile("(?m)^```"), "remove the Markdown fence"},
	{regexp.MustCompile(`(?m)^[^#\n]*\x{A0}`), "replace the no-break space with a plain one"},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`), "indent with spaces and not with a tab"},
	{
		regexp.MustCompile(`(?m)^(?:[^#\n]*[ \[,])?\*(?:[.,\]\s]|$|[\w-]+\.)`),
		`put a pattern that starts with * in quotes, as in "*.example.com"`,
	},
	{
		regexp.MustCompile(`(?mi)^[^#\n]*(?:[\[,] *::|[ \[,][\da-f:]*::[ \r]*(?:$|#)|:[\da-f]*\]/\d)`),
		`put an IPv6 address or range in quotes, with no brackets of its own, as in "::1" or "fd00::/8"`,
	},
}

func (w *walker) syntaxError(text []byte, err error) error {
	cause := unwanted.ReplaceAllString(err.Error(), "")
	message := fmt.Sprintf("%s:%d: %s", w.name, faultyLine(text, err), cause)
	for _, slip := range slips {
		if span := slip.sign.FindIndex(text); span != nil {
			return fmt.Errorf("%s; on line %d, %s", message, 1+bytes.Count(text[:span[0]], []byte("\n")), slip.advice)
		}
	}
	if strings.Contains(cause, "UTF-8") {
		return fmt.Errorf("%s; save the file as UTF-8", message)
	}
	return fmt.Errorf("%s; check its indentation, brackets and quotes", message)
}

// faultyLine finds how much of the text it takes to cause err. The library names
// the start of the enclosing block, which may be far above.
func faultyLine(text []byte, err error) int {
	lines := bytes.Split(text, []byte("\n"))
	return 1 + sort.Search(len(lines)-1, func(last int) bool {
		_, got := documents(bytes.Join(lines[:last+1], []byte("\n")))
		return got != nil && got.Error() == err.Error()
	})
}
