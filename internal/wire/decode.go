package wire

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// anyJSON admits a repeated name and half a surrogate pair, which are JSON too,
// and which a payload must keep.
var anyJSON = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

var knownFields = json.JoinOptions(anyJSON,
	json.RejectUnknownMembers(true), json.MatchCaseInsensitiveNames(true), jsonv1.MatchCaseSensitiveDelimiter(true))

var errHalfPair = errors.New(`has half of a surrogate pair, such as \ud83d, which is no character; ` +
	"was the text cut inside an emoji?")

// wholeCharacters refuses in a string what would otherwise become U+FFFD.
var wholeCharacters = json.JoinOptions(knownFields,
	json.WithUnmarshalers(json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, into *string) error {
		if decoder.PeekKind() != '"' {
			return errors.ErrUnsupported
		}
		quoted, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		text, err := jsontext.AppendUnquote(nil, quoted)
		if err != nil {
			return errHalfPair
		}
		*into = string(text)
		return nil
	})))

// Decode reads one JSON object strictly, into what a pointer points to. Its problems name a
// field or a position, and never quote a value.
func Decode(body []byte, into any, optional bool) error {
	body = bytes.TrimPrefix(body, []byte("\uFEFF"))
	switch text := bytes.TrimSpace(body); {
	case len(text) == 0 && optional:
		return nil
	case len(text) == 0:
		return Invalidf("the request has no body; send a JSON object")
	case !utf8.Valid(text): // The bad bytes would be replaced, and the receiver get other text.
		return Invalidf("the request is not valid UTF-8")
	case text[0] != '{':
		return Invalidf("the request must be a JSON object")
	}
	if err := checkObject(body); err != nil {
		return err
	}
	err := unmarshal(body, into)
	wrong, _ := errors.AsType[*json.SemanticError](err)
	problem, _ := errors.AsType[*Problem](err)
	switch {
	case err == nil:
		return nil
	case problem != nil:
		return problem
	case wrong == nil:
		return Invalidf("the request is not valid JSON")
	case errors.Is(err, json.ErrUnknownName):
		return Invalidf("%.64q: is not a field of %s; /openapi.json lists them", wrong.JSONPointer.LastToken(),
			cmp.Or(fieldAt(wrong.JSONPointer.Parent()), "this route"))
	case errors.Is(err, errHalfPair):
		return BadField(fieldAt(wrong.JSONPointer), "%v", errHalfPair)
	}
	return BadField(fieldAt(wrong.JSONPointer), "has a value of the wrong type where %s belongs",
		jsonKind(wrong.GoType))
}

// fieldAt names no more of a place than Postern's own fields, since a map's keys are the caller's text.
func fieldAt(place jsontext.Pointer) string {
	names := slices.Collect(place.Tokens())
	depth := 1
	if len(names) > 1 && (strings.EqualFold(names[0], "oauth2") || strings.EqualFold(names[0], "tls")) {
		depth = 2
	}
	return strings.ToLower(strings.Join(names[:min(depth, len(names))], "."))
}

// deepDecodes bounds how many grown stacks there are at once.
var deepDecodes = make(chan struct{}, runtime.GOMAXPROCS(0))

// unmarshal does on a goroutine of its own what may nest deeply. The stack that
// this grows would otherwise stay with each caller that waits for a slot.
func unmarshal(body []byte, into any) error {
	options := knownFields
	if bytes.Contains(body, []byte(`\u`)) {
		options = wholeCharacters
	}
	const shallow = 32
	if bytes.Count(body, []byte("["))+bytes.Count(body, []byte("{")) <= shallow {
		return json.Unmarshal(body, into, options)
	}
	deepDecodes <- struct{}{}
	defer func() { <-deepDecodes }()
	done := make(chan error)
	go func() { done <- json.Unmarshal(body, into, options) }()
	return <-done
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// checkObject finds broken syntax, deep nesting, and a field that is given twice.
func checkObject(body []byte) error {
	const maxFields = 64
	decoder, _ := decoders.Get().(*jsontext.Decoder)
	decoder.Reset(bytes.NewBuffer(body), anyJSON) // It reads a Buffer in place.
	defer func() {
		decoder.Reset(http.NoBody) // The pool must not keep the body.
		decoders.Put(decoder)
	}()
	names := make([]string, 0, 8)
	_, err := decoder.ReadToken()
	for err == nil && decoder.PeekKind() != '}' {
		var token jsontext.Token
		token, err = decoder.ReadToken()
		if err != nil {
			break
		}
		name := strings.ToLower(token.String())
		if slices.Contains(names, name) {
			return Invalidf("%.64q: is given more than once", name)
		}
		names = append(names, name)
		if len(names) > maxFields {
			return Invalidf("the request has more fields than any route takes")
		}
		err = skipValue(decoder)
		if errors.Is(err, errTooDeep) {
			return Invalidf("%.64q: nests too deeply; %d levels are the most", name, maxDepth)
		}
	}
	if err == nil {
		_, err = decoder.ReadToken()
	}
	syntax, _ := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return Invalidf("the request's JSON ends too early; a quote or bracket is not closed")
	case syntax != nil:
		return Invalidf("the request is not valid JSON at byte %d", syntax.ByteOffset+1)
	case err != nil:
		return Invalidf("the request is not valid JSON")
	case len(bytes.TrimSpace(body[decoder.InputOffset():])) > 0:
		return Invalidf("the request has more text after its JSON object, from byte %d", decoder.InputOffset())
	}
	return nil
}

// maxDepth bounds the stack, since Unmarshal recurses.
const maxDepth = 512

var errTooDeep = errors.New("too deep")

// skipValue passes over a field's value without recursing.
func skipValue(decoder *jsontext.Decoder) error {
	for {
		_, err := decoder.ReadToken()
		switch depth := decoder.StackDepth() - 1; {
		case err != nil, depth == 0:
			return err
		case depth > maxDepth:
			return errTooDeep
		}
	}
}

func jsonKind(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "an array"
	case reflect.Map, reflect.Struct:
		return "an object"
	default:
		return "a whole number"
	}
}
