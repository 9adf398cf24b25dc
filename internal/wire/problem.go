package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/postern/postern/proxy"
)

// Problem is an RFC 9457 problem, and an error. Its Detail may be logged, so it
// never quotes a secret, a payload, a path or a query.
type Problem struct {
	Title     string     `json:"title"`
	Status    int        `json:"status"`
	Code      proxy.Code `json:"code" doc:"Stable; for programs."`
	Detail    string     `json:"detail" doc:"The cause and the way out; for people."`
	Retryable bool       `json:"retryable" doc:"Whether the same request may succeed later."`
	Attempt   *Attempt   `json:"attempt,omitempty"`

	// Fields are those at fault, by their JSON names. Detail starts with them.
	Fields     []string      `json:"-"`
	RetryAfter time.Duration `json:"-"`
	Cause      Cause         `json:"-"`
	// Check is the grounds of a [Refusal], for the audit log.
	Check *proxy.Attempt `json:"-"`
}

// Problemf returns the problem with this code.
func Problemf(code proxy.Code, format string, args ...any) *Problem {
	status := cmp.Or(meanings[code].status, http.StatusInternalServerError)
	return &Problem{
		Title: http.StatusText(status), Status: status, Code: code, Detail: fmt.Sprintf(format, args...),
		Retryable: status >= http.StatusTooManyRequests,
	}
}

// Invalidf returns an invalid_request problem that is no one field's.
func Invalidf(format string, args ...any) *Problem {
	return Problemf(proxy.InvalidRequest, format, args...)
}

// Failure returns the problem of an attempt that was not delivered.
func Failure(a *proxy.Attempt) *Problem {
	problem := Problemf(a.Code, "%s", a.Detail).After(a.RetryAfter)
	problem.Attempt = new(NewAttempt(a))
	return problem
}

// Refusal returns the problem of a target that failed its check, before any attempt.
func Refusal(check *proxy.Attempt) *Problem {
	problem := Problemf(check.Code, "%s", check.Detail).In("url").After(check.RetryAfter)
	problem.Check = check
	return problem
}

// AsProblem returns the problem in err. Any other error is a fault of Postern's
// own, and so unavailable.
func AsProblem(err error) *Problem {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem
	}
	return Problemf(proxy.Unavailable, "%v; try again shortly", err)
}

// After sets the wait that the Retry-After header will ask for.
func (p *Problem) After(wait time.Duration) *Problem {
	p.RetryAfter = wait
	return p
}

// WithStatus returns a copy with another status than the code's own, since a problem may be shared.
func (p *Problem) WithStatus(status int) *Problem {
	other := *p
	other.Status, other.Title = status, http.StatusText(status)
	return &other
}

func (p *Problem) Error() string { return p.Detail }

// RetryAfterHeader is that header's value, or "" for a status that has none.
func (p *Problem) RetryAfterHeader() string {
	if p.Status != http.StatusTooManyRequests && p.Status != http.StatusServiceUnavailable {
		return ""
	}
	return strconv.FormatInt(int64(max(1, (p.RetryAfter+time.Second-1)/time.Second)), 10)
}

// Write answers a request with the problem.
func (p *Problem) Write(w http.ResponseWriter) {
	if seconds := p.RetryAfterHeader(); seconds != "" {
		w.Header().Set("Retry-After", seconds)
	}
	write(w, p.Status, "application/problem+json", p)
}

// WriteJSON answers a request with a document.
func WriteJSON(w http.ResponseWriter, status int, document any) {
	write(w, status, "application/json", document)
}

func write(w http.ResponseWriter, status int, contentType string, document any) {
	body, _ := json.Marshal(document) //nolint:errchkjson // These documents always encode.
	body = append(body, '\n')
	header := w.Header()
	values := []string{contentType, "nosniff", strconv.Itoa(len(body))}
	header["Content-Type"], header["X-Content-Type-Options"] = values[0:1:1], values[1:2:2]
	// With its length, an answer is whole even while the handler goes on.
	header["Content-Length"] = values[2:]
	w.WriteHeader(status)
	_, _ = w.Write(body) // Fails only if the caller has left.
}
