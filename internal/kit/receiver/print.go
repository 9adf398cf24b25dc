package receiver

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// String describes the receipt for a terminal, with the body of a new event.
func (r Receipt) String() string {
	text := fmt.Sprintf("%s  %d %-9s", r.At.Format(time.TimeOnly), r.Status, r.Outcome)
	for _, field := range []string{r.ID, r.Type} {
		if field != "" {
			text += "  " + Printable(field)
		}
	}
	text = strings.TrimSpace(text)
	switch r.Outcome {
	case Rejected:
		text += "  " + Printable(r.Err.Error())
	case Accepted:
		// The indent keeps a body from passing for another receipt.
		for line := range strings.Lines(string(r.Body)) {
			text += "\n  " + Printable(strings.TrimSuffix(line, "\n"))
		}
	default:
	}
	return text
}

// Printable escapes all that a terminal might obey or hide.
func Printable(text string) string {
	var safe strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if r == '\t' || unicode.IsGraphic(r) && r != utf8.RuneError {
			safe.WriteRune(r)
		} else {
			safe.WriteString(strings.Trim(strconv.QuoteToASCII(text[:size]), `"`))
		}
		text = text[size:]
	}
	return safe.String()
}
