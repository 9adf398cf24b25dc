package wire

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/postern/postern/proxy"
)

// OrgIn returns the organization that a request's JSON names, or the first event of a batch, without
// decoding the rest. The text may be cut short. It returns "" if it finds none that is valid.
func OrgIn(text []byte) string {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(bytes.TrimPrefix(text, []byte("\uFEFF"))), anyJSON)
	next := func(kind jsontext.Kind) (jsontext.Token, bool) {
		token, err := decoder.ReadToken()
		return token, err == nil && token.Kind() == kind
	}
	for _, more := next('{'); more; {
		name, isName := next('"')
		if !isName {
			break
		}
		switch strings.ToLower(name.String()) {
		case "org":
			value, isText := next('"')
			if !isText {
				return ""
			}
			if org := strings.TrimSpace(value.String()); (proxy.Sender{Org: org}).Validate() == nil {
				return org
			}
			return ""
		case "events":
			_, more = next('[')
			if more {
				_, more = next('{')
			}
		default:
			more = decoder.SkipValue() == nil
		}
	}
	return ""
}
