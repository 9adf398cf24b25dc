package oauth

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/proxy"
)

const (
	maxTokenBytes = 16 << 10
	// assumedLife is for a token whose server states none. Salesforce's shortest session is 15 minutes.
	assumedLife = 10 * time.Minute
	// longestLife bounds the harm of a life that was stated in milliseconds, or as a date.
	longestLife = 24 * time.Hour
	// A token is given up a tenth of its life early, and longestMargin at most.
	longestMargin = 30 * time.Second
)

const checkClient = "check oauth2.client_id and oauth2.client_secret, and that the secret has not expired"

// cures has the standard errors. Only these are quoted of an answer, which may echo the secret.
var cures = map[string]string{
	"invalid_client":         checkClient,
	"invalid_grant":          checkClient,
	"unauthorized_client":    "check the client's id and secret, and that it may use the client credentials grant",
	"unsupported_grant_type": "turn the client credentials grant on, and check that this is the token URL",
	"invalid_request":        "check whether the server needs oauth2.scopes, oauth2.audience or oauth2.resource",
	"access_denied":          "check the client's id and secret, and that it may have this oauth2.audience",
	"invalid_scope":          "check oauth2.scopes",
	"invalid_target":         "check oauth2.resource and oauth2.audience",
	"invalid_resource":       "check oauth2.resource and oauth2.scopes",
	"invalid_dpop_proof":     "let this client have Bearer tokens, without DPoP",
}

// pastTheSecret are the errors of a server that has read the secret, so that no other method would help.
var pastTheSecret = []string{"invalid_scope", "invalid_target", "invalid_resource", "invalid_dpop_proof"}

// provenTypes need a proof with each request. Any other type is one of the many names that servers give a bearer token.
var provenTypes = []string{"DPoP", "MAC", "PoP"}

// refusal is why an attempt gave no token.
type refusal struct {
	detail string
	// isFinal is set unless another [Method] may help.
	isFinal bool
}

// answer is a token server's, in JSON or as a form.
type answer struct {
	members map[string]json.RawMessage
	form    url.Values
}

// parseAnswer goes by the body, since Content-Type is often wrong.
func parseAnswer(body []byte) (a answer) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if json.Unmarshal(body, &a.members) != nil {
		a.form, _ = url.ParseQuery(string(body)) // It keeps what it can read.
	}
	return a
}

// text returns the first of these members that is a string or a number.
func (a answer) text(names ...string) string {
	for _, name := range names {
		var text string
		var number json.Number
		if json.Unmarshal(a.members[name], &text) != nil {
			_ = json.Unmarshal(a.members[name], &number) // Anything else counts as missing.
		}
		if found := strings.TrimSpace(cmp.Or(text, string(number), a.form.Get(name))); found != "" {
			return found
		}
	}
	return ""
}

// understood reports whether a status can be a token server's yes or no. Some, such as Apigee, answer 500
// if the client's id is not where they look.
func understood(status int) bool {
	return status/100 == 2 || status/100 == 4 && status != http.StatusTooManyRequests ||
		status == http.StatusInternalServerError
}

func readAnswer(attempt *proxy.Attempt) (Token, *refusal) {
	status := attempt.Response.Status
	if !understood(status) {
		return Token{}, &refusal{fmt.Sprintf("%s: %s", attempt.Code, attempt.Detail), true}
	}
	a := parseAnswer(attempt.Response.Body)
	value := a.text("access_token", "accessToken")
	if scheme, rest, found := strings.Cut(value, " "); found && strings.EqualFold(scheme, "Bearer") {
		value = rest
	}
	if status/100 != 2 || value == "" {
		return Token{}, a.refusal(attempt)
	}
	for _, kind := range provenTypes {
		if strings.EqualFold(a.text("token_type", "tokenType"), kind) {
			return Token{}, &refusal{fmt.Sprintf("%s gave a token of type %s; let this client have Bearer tokens",
				attempt.Host, kind), true}
		}
	}
	if len(value) > maxTokenBytes || !httpguts.ValidHeaderFieldValue(value) {
		return Token{}, &refusal{fmt.Sprintf("%s gave an access_token that no header can hold; "+
			"it must be one line of at most %d bytes", attempt.Host, maxTokenBytes), true}
	}
	life, stated := a.life()
	return Token{Value: value, Until: time.Now().Add(life - min(life/10, longestMargin)), lifeStated: stated}, nil
}

func (a answer) life() (life time.Duration, stated bool) {
	seconds, err := strconv.ParseFloat(a.text("expires_in", "expiresIn"), 64)
	if err != nil || seconds == 0 || math.IsNaN(seconds) {
		return assumedLife, false
	}
	return time.Duration(min(max(seconds, 0), longestLife.Seconds()) * float64(time.Second)), true
}

func (a answer) refusal(attempt *proxy.Attempt) *refusal {
	status, code := attempt.Response.Status, strings.ToLower(a.text("error", "errorCode"))
	said := fmt.Sprintf("%s answered %d", attempt.Host, status)
	switch {
	case cures[code] != "":
		said += " " + code
		var entra []uint32 // Microsoft's numbers say much more than its errors do.
		if json.Unmarshal(a.members["error_codes"], &entra) == nil && len(entra) > 0 {
			said += fmt.Sprint(" AADSTS", entra[0])
		}
		return &refusal{said + "; " + cures[code], slices.Contains(pastTheSecret, code)}
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		// Some servers say 404 of a client that they did not find where they look.
		return &refusal{said + "; check the path, which must be that of the token endpoint and not the issuer's",
			status == http.StatusMethodNotAllowed}
	case status == http.StatusUnsupportedMediaType:
		return &refusal{said + "; it must take the request as a form, application/x-www-form-urlencoded", true}
	case status == http.StatusInternalServerError:
		return &refusal{said + "; check its log", false}
	case status/100 == 4: // The attempt's own words may name an expired client certificate.
		return &refusal{attempt.Detail + "; " + checkClient, false}
	case attempt.Response.Truncated:
		return &refusal{said + ", but the answer is too long, broke off, or has a malformed header; check its log", true}
	}
	return &refusal{said + " without an access_token; check that this is the token URL, and the client's id and secret", false}
}
