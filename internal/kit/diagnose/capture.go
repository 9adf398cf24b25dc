package diagnose

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/internal/wire"
)

var (
	requestLine = regexp.MustCompile(`^(?i:[a-z]+ +\S+ +HTTP/[0-9.]+)$`)
	lineEnd     = regexp.MustCompile(`\r\n?|\n`)
	blankLine   = regexp.MustCompile(`\n[ \t]*\r?\n`)
)

// ParseHeaders reads "Name: value" lines as they are pasted from a log or a
// browser, which net/textproto is too strict for. Errors quote no value.
func ParseHeaders(text []byte) (http.Header, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("the headers are not UTF-8 text; save them as that")
	}
	header := http.Header{}
	for i, line := range lineEnd.Split(string(bytes.TrimPrefix(text, bom)), -1) {
		line = strings.TrimSpace(line)
		// HTTP/2 shows its request line as headers that start with a colon.
		if line == "" || line[0] == ':' || len(header) == 0 && requestLine.MatchString(line) {
			continue
		}
		name, value, ok := strings.Cut(line, ":")
		name = strings.TrimSpace(name)
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return nil, fmt.Errorf(`line %d is not a header of the form "Name: value"`, i+1)
		}
		header.Add(name, strings.TrimSpace(value))
	}
	if len(header) == 0 {
		return nil, errors.New("there is no header")
	}
	return header, nil
}

// ParseRequest splits a captured request into its headers and its body.
func ParseRequest(raw []byte) (http.Header, []byte, error) {
	if bytes.HasPrefix(raw, []byte("\xff\xfe")) || bytes.HasPrefix(raw, []byte("\xfe\xff")) {
		return nil, nil, errors.New("was saved as UTF-16, which changes the body; save the bytes as they arrived")
	}
	start := len(raw) - len(bytes.TrimLeft(raw, "\uFEFF \t\r\n"))
	gap := blankLine.FindIndex(raw[start:])
	if gap == nil {
		return nil, nil, errors.New("has no empty line, in LF or CRLF, between the headers and the body")
	}
	header, err := ParseHeaders(raw[:start+gap[0]])
	if err != nil {
		return nil, nil, err
	}
	body := raw[start+gap[1]:]
	if slices.ContainsFunc(header.Values("Transfer-Encoding"), func(value string) bool {
		return strings.EqualFold(value, "chunked")
	}) {
		body, err = io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(body)))
		if err != nil {
			return nil, nil, errors.New("the body is not in whole chunks; " +
				"if they were joined already, remove the Transfer-Encoding header")
		}
		return header, body, nil
	}
	// White space past Content-Length is the editor's. Anything else stays, so
	// that a body which was changed is never valid by its beginning.
	length, err := strconv.Atoi(header.Get("Content-Length"))
	if err == nil && length >= 0 && length < len(body) && len(bytes.TrimSpace(body[length:])) == 0 {
		body = body[:length]
	}
	return header, body, nil
}

// lengthHint is for a body that is not as long as its request says.
func lengthHint(header http.Header, body []byte) string {
	if length, err := strconv.Atoi(header.Get("Content-Length")); err == nil && length != len(body) {
		return fmt.Sprintf("the body has %s and Content-Length says %d, "+
			"so it was cut or changed after it arrived", wire.Plural(len(body), "byte"), length)
	}
	return ""
}
