package diagnose

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/postern/postern/signer"
)

// Larger or deeper JSON is not written anew: indenting multiplies its size by its depth.
const (
	maxJSONBytes = 256 << 10
	maxJSONDepth = 32
)

var (
	lf, crlf = []byte("\n"), []byte("\r\n")
	bom      = []byte("\uFEFF")
)

func (t trial) otherBody() *Verdict {
	if _, err := t.verify(); !errors.Is(err, signer.ErrSignature) {
		return nil
	}
	given := t.Body
	signed := func(body []byte) bool {
		t.Body = body
		return !bytes.Equal(body, given) && t.matches()
	}
	trimmed := bytes.TrimRight(given, "\r\n")
	unix := bytes.ReplaceAll(given, crlf, lf)
	switch {
	case signed(trimmed), signed(bytes.TrimSuffix(given, lf)), signed(bytes.TrimSuffix(given, crlf)):
		return found(FinalNewline,
			"the body has gained a final newline, as from echo or an editor, and matches without it")
	case signed(slices.Concat(given, lf)), signed(slices.Concat(given, crlf)):
		return found(FinalNewline, "the body has lost its final newline, as in $(...) or curl -d, and matches with it")
	case signed(bytes.TrimPrefix(given, bom)), signed(bytes.TrimPrefix(trimmed, bom)):
		return found(BodyResaved, "the body has gained a byte order mark, as from an editor, and matches without it")
	case signed(unix), signed(bytes.TrimSuffix(unix, lf)), signed(bytes.ReplaceAll(unix, lf, crlf)):
		return found(BodyResaved,
			"the body's line endings were changed between LF and CRLF, and it matches with the others")
	case signed(bytes.TrimSpace(given)):
		return found(BodyResaved, "the body has gained white space around it, and matches without it")
	}
	for layout, body := range serialisations(bytes.TrimPrefix(given, bom)) {
		if signed(body) || signed(slices.Concat(body, lf)) {
			return found(BodyReserialised,
				"the JSON was parsed and written again: what was signed is the same value, %s; "+
					"verify the raw bytes before any parser, and send the very bytes that were signed", layout)
		}
	}
	return nil
}

// jsonToken matches a string, or punctuation outside one.
var jsonToken = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|[,:\[\]{}]`)

// serialisations yields a JSON text as the common encoders write it.
func serialisations(text []byte) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		var compact bytes.Buffer
		if len(text) > maxJSONBytes || json.Compact(&compact, text) != nil || depth(text) > maxJSONDepth {
			return
		}
		tried := map[string]bool{}
		for i, ordered := range [][]byte{compact.Bytes(), sortKeys(compact.Bytes())} {
			for _, spelled := range append([][]byte{ordered}, respell(ordered)...) {
				if tried[string(spelled)] {
					continue
				}
				tried[string(spelled)] = true
				for _, l := range layouts {
					if !yield(l.name+[]string{"", ", with sorted keys"}[i], l.write(spelled)) {
						return
					}
				}
			}
		}
	}
}

var layouts = []struct {
	name  string
	write func(compact []byte) []byte
}{
	{"written without spaces", bytes.Clone},
	{"with a space after each comma and colon", spaced},
	{"indented by two spaces", indented("  ")},
	{"indented by four spaces", indented("    ")},
	{"indented by tabs", indented("\t")},
}

func spaced(compact []byte) []byte {
	return jsonToken.ReplaceAllFunc(compact, func(token []byte) []byte {
		if token[0] == ',' || token[0] == ':' {
			return []byte{token[0], ' '}
		}
		return token
	})
}

func indented(indent string) func([]byte) []byte {
	return func(compact []byte) []byte {
		var out bytes.Buffer
		_ = json.Indent(&out, compact, "", indent) // It is valid JSON.
		return out.Bytes()
	}
}

func depth(text []byte) (deepest int) {
	level := 0
	for _, token := range jsonToken.FindAll(text, -1) {
		switch token[0] {
		case '[', '{':
			level++
			deepest = max(deepest, level)
		case ']', '}':
			level--
		}
	}
	return deepest
}

// sortKeys also escapes as Go does. text is valid JSON, so nothing here fails.
func sortKeys(text []byte) []byte {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	sorted, _ := json.Marshal(value)
	return sorted
}

// respell writes every string as JavaScript, Go, Python and PHP do.
func respell(text []byte) [][]byte {
	plain := jsonToken.ReplaceAllFunc(text, func(token []byte) []byte {
		var value string
		if token[0] != '"' || json.Unmarshal(token, &value) != nil {
			return token
		}
		var out bytes.Buffer
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(value) // A string always encodes.
		return bytes.TrimSuffix(out.Bytes(), lf)
	})
	var html bytes.Buffer
	json.HTMLEscape(&html, plain)
	var ascii strings.Builder
	for _, unit := range utf16.Encode(bytes.Runes(plain)) {
		if unit < 0x80 {
			ascii.WriteByte(byte(unit))
		} else {
			fmt.Fprintf(&ascii, `\u%04x`, unit)
		}
	}
	return [][]byte{plain, html.Bytes(), []byte(ascii.String()), []byte(strings.ReplaceAll(ascii.String(), "/", `\/`))}
}
