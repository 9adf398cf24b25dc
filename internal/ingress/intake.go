// Package ingress holds what the ways in share: reading a body within one memory
// budget, and the audit line of a call.
package ingress

import (
	"errors"
	"io"
	"net/http"
	"os"

	"golang.org/x/sync/semaphore"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/proxy"
)

const (
	budgetBytes = 32 << 20
	// smallBytes is the size up to which a body needs no budget, so that slow
	// callers with large bodies never hold up the usual kind. The cap on
	// connections bounds these.
	smallBytes = 8 << 10
	drainBytes = 128 << 20
)

// Intake is safe for concurrent use.
type Intake struct {
	budget, headers *semaphore.Weighted
}

// NewIntake returns an Intake with all of its budget free.
func NewIntake() *Intake {
	return &Intake{budget: semaphore.NewWeighted(budgetBytes), headers: semaphore.NewWeighted(sharedHeaderBytes)}
}

// Read returns a request's body of at most limit bytes. Unless there is an
// error, which is a problem, call release when the body is no longer held.
func (in *Intake) Read(r *http.Request, limit int) (body []byte, release func(), err error) {
	var held int64
	release = func() { in.budget.Release(held) }
	for done := false; !done && r.ContentLength <= int64(limit) && len(body) <= limit; {
		size := r.ContentLength
		if size < 0 { // With no length announced, the budget is taken as the bytes come.
			size = int64(min(max(smallBytes, 2*len(body)), limit+1))
		}
		if want := min(size, budgetBytes); size > smallBytes {
			if !in.budget.TryAcquire(want - held) {
				release()
				return nil, nil, wire.Problemf(proxy.Busy, "too many large bodies are being handled; try again shortly")
			}
			held = want
		}
		if body, err = fill(r.Body, body, int(size)); err != nil && !errors.Is(err, io.EOF) {
			release()
			return nil, nil, unreadable(err)
		}
		done = err != nil || r.ContentLength >= 0
	}
	if r.ContentLength > int64(limit) || len(body) > limit {
		release()
		return nil, nil, wire.Problemf(wire.TooLarge, "the request is larger than its payload or body may be; "+
			"send less, or raise POSTERN_MAX_BODY")
	}
	return body, release, nil
}

// fill reads until body has size bytes. Unlike io.ReadFull it keeps a clean end
// apart from a body that broke off.
func fill(from io.Reader, body []byte, size int) (_ []byte, err error) {
	body = append(make([]byte, 0, size), body...)
	for n := 0; len(body) < size && err == nil; body = body[:len(body)+n] {
		n, err = from.Read(body[len(body):size])
	}
	return body, err
}

func unreadable(err error) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return wire.Invalidf("the request's body did not arrive in time")
	}
	return wire.Invalidf("the request's body broke off before its end")
}

// Drain follows a refusal. Many clients read the answer only once they have
// written the whole body, and would see nothing but a broken connection.
func Drain(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 && http.NewResponseController(w).Flush() == nil {
		_, _ = io.CopyN(io.Discard, r.Body, drainBytes) // The server's read timeout ends it too.
	}
}
