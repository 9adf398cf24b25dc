package portal

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// labels are those of the controls, by their names, which are the API's.
var labels = map[string]string{
	"name": "Name", "url": "URL", "event_types": "Event types", "headers": "Headers", "rate": "Rate",
	"filter": "Filter", "transform": "Transform", "type": "Event type", "data": "Sample data",
	"overlap": "Overlap", "since": "Since", "period": "Period", "status": "Status", "within": "Created",
	"oauth2": "OAuth2", "oauth2.token_url": "Token URL", "oauth2.client_id": "Client id",
	"oauth2.client_secret": "Client secret", "oauth2.scopes": "Scopes", "oauth2.audience": "Audience",
	"tls.client_cert": "Client certificate", "tls.client_key": "Private key", "tls.ca": "Certificate authority",
}

// reworded puts a problem of the API in the portal's terms. What must stay hidden is for [pages.Visit.Fail].
func reworded(err error) *wire.Problem {
	given := wire.AsProblem(err)
	problem := *given.Renamed(func(field string) string { return cmp.Or(labels[field], field) })
	problem.Fields = given.Fields
	switch {
	case problem.Code == wire.NotFound && len(problem.Fields) == 0:
		problem.Detail = "There is nothing here. It may have been deleted, or be too old to be kept."
	case problem.Code == proxy.RateLimited && problem.RetryAfter > 0:
		problem.Detail = fmt.Sprintf("That is too many in a short time. Try again in %s.",
			problem.RetryAfter.Truncate(time.Second)+time.Second)
	case len(problem.Fields) == 0 && (problem.Attempt == nil || problem.Code == wire.ChallengeFailed):
		problem.Detail = sentence(problem.Detail) // The others start with a label or a host.
	}
	return &problem
}

func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

func titleOf(problem *wire.Problem) string {
	switch {
	case problem.Code == wire.NotFound:
		return "Not found"
	case problem.Status == http.StatusTooManyRequests:
		return "One moment, please"
	case problem.Code == wire.CallerRefused || problem.Code == policy.Forbidden:
		return "Not allowed"
	}
	return "That did not work"
}
