package proxy

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/postern/postern/internal/field"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy/internal/pool"
)

// FetchRequest is an unsigned request of any method.
type FetchRequest struct {
	Sender
	Labels
	Method string
	// URL leaves as HTTPS even if it starts with http://, as in [policy.Policy.CheckUse].
	URL string
	// Header has canonical names. All of it is sent but for Host and what belongs to one hop.
	// It may ask for a WebSocket, and any other upgrade is left out.
	Header http.Header
	// Spellings are as in a [Request].
	Spellings []string
	// Body is read as it is sent, perhaps even after the answer has begun. A read that is waiting
	// must return when the context of [Fetch.Send] ends.
	Body io.Reader
	// ContentLength is 0 for no body, and -1 if it is not known.
	ContentLength int64
}

const maxMethodBytes = 32

func (r *FetchRequest) validate() error {
	if len(r.Method) > maxMethodBytes || !httpguts.ValidHeaderFieldName(r.Method) ||
		strings.EqualFold(r.Method, http.MethodConnect) {
		return field.Errorf("method", "must be a word of at most %d letters, such as GET, and not CONNECT", maxMethodBytes)
	}
	return r.Validate()
}

// Fetch is a request whose bodies stream, under the rules and buckets of [Proxy.Send] and the policy's
// routes. Its steps are [Fetch.Check], [Fetch.Send], reading the answer and, however far it got, [Fetch.End].
// Like a tunnel it holds no slot, and has no time limit once it is connected: the caller must bound it.
// Only [Fetch.Moved] is safe for concurrent use.
type Fetch struct {
	run
	asked  FetchRequest
	secret string
	passed step

	conn *pool.Conn
	// intact stops the closing of conn that the end of the context brings, and reports whether it was in time.
	intact           func() bool
	upload, download meter
	// upgraded is set once the host has agreed to a WebSocket.
	upgraded io.Writer
}

// Cut is a cause with which to cancel the context of a [Fetch]. It becomes the outcome.
type Cut struct {
	Code   Code
	Detail string
}

func (c Cut) Error() string { return c.Detail }

// BeginFetch starts a fetch. The caller must end it.
func (p *Proxy) BeginFetch(request FetchRequest) *Fetch {
	f := &Fetch{run: p.newRun(Request{URL: request.URL, Sender: request.Sender, Labels: request.Labels}), asked: request}
	f.use, f.upload.from = policy.Use{Kind: policy.Fetch, Method: request.Method, Header: request.Header}, request.Body
	return f
}

// Check takes every step before the wire, and returns the attempt so far if they all pass.
func (f *Fetch) Check(ctx context.Context) (Attempt, bool) {
	if f.passed != begun || f.attempt.Code != "" {
		return Attempt{}, false
	}
	if !f.proxy.admit() {
		return Attempt{}, f.interrupted()
	}
	defer f.proxy.running.Done()
	ctx, cancel := f.proxy.untilClosing(ctx)
	defer cancel()

	invalid := f.asked.validate()
	if invalid == nil {
		f.attempt.Method = f.asked.Method
	}
	allowed := f.checkURL() // First, so that the record of an invalid request has its host.
	if !f.valid(invalid) || !allowed || !f.checkTarget(ctx) || !f.takeTokens(ctx) ||
		!f.lookAgain(ctx) || !f.announceWithSecret(ctx) {
		return Attempt{}, false
	}
	f.passed = cleared
	return f.attempt, true
}

// announceWithSecret reads the secret again if a policy came during the announcement, so that it is always
// that of the route which was obeyed.
func (f *Fetch) announceWithSecret(ctx context.Context) bool {
	route := f.target.Route
	return f.readSecret() && f.announceLast(ctx) && (f.target.Route == route || f.readSecret())
}

// Send sends the request, and returns the head of the answer unless there is none to pass on. The end of
// ctx cuts the fetch off, also while its answer is being read.
func (f *Fetch) Send(ctx context.Context) (FetchAnswer, bool) {
	if f.passed != cleared {
		return FetchAnswer{}, false
	}
	f.passed = sent
	request := f.outgoing()
	origin := pool.Origin{Scheme: f.target.Scheme, Host: f.target.Host, Port: f.target.Port}
	// Some schemes, such as NTLM, sign a whole connection in, so no other sender may get it next.
	origin.Identity = sha256.Sum256([]byte(f.request.Caller + "\x00" + f.request.Org + "\x00" + f.request.Account))

	var response *http.Response
	var err error
	kept := f.proxy.fetches.Take(origin, f.attempt.Addresses)
	if kept != nil {
		response, err = f.roundTrip(ctx, kept, request) //nolint:bodyclose // End closes or keeps its connection.
	}
	// The host may have closed an idle connection just as it was taken.
	if kept == nil || err != nil && ctx.Err() == nil && isRepeatable(request) {
		var terms pool.Terms
		conn := f.connect(ctx, origin, &terms)
		if conn == nil {
			return FetchAnswer{}, false
		}
		response, err = f.roundTrip(ctx, conn, request) //nolint:bodyclose // As above.
		err = terms.Cause(err)
	}
	if err != nil {
		f.judgeFailure(ctx, ctx, err)
		return FetchAnswer{}, false
	}
	return f.judgeAnswer(request, response)
}

func isRepeatable(request *http.Request) bool {
	return request.ContentLength == 0 &&
		slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions}, request.Method)
}

func (f *Fetch) connect(ctx context.Context, origin pool.Origin, terms *pool.Terms) *pool.Conn {
	dialing, cancel := context.WithTimeout(ctx, f.timeout())
	defer cancel()
	// A connection serves one request at a time, so HTTP/2 would only add a window that slows large bodies.
	terms.OnlyHTTP1 = true
	start := time.Now()
	conn, addr, err := f.proxy.fetches.Connect(dialing, origin, f.attempt.Addresses, terms)
	f.attempt.Address, f.attempt.Phases.Connect = addr, since(start)
	if err != nil {
		f.judgeFailure(ctx, dialing, err)
	}
	return conn
}

func (f *Fetch) roundTrip(ctx context.Context, conn *pool.Conn, request *http.Request) (*http.Response, error) {
	start := time.Now()
	f.conn, f.attempt.Address = conn, conn.Addr
	f.intact = context.AfterFunc(ctx, conn.Discard)
	response, err := conn.RoundTrip(request)
	f.attempt.Phases.Exchange = since(start)
	if err != nil {
		f.intact()
		conn.Discard()
		f.conn = nil
	}
	return response, err
}

// judgeFailure is for a fetch that got no answer. step is ctx, with any time limit of the step that failed.
func (f *Fetch) judgeFailure(ctx, step context.Context, err error) {
	switch {
	case ctx.Err() != nil:
		f.fail(Abandoned, "the caller left before "+f.target.Host+" had answered")
	case f.upload.broken.Load():
		f.fail(InvalidRequest, "the request's body broke off before its end, or its chunks are malformed")
	default:
		f.judgeError(step, err)
	}
}

// Moved counts the bytes of both bodies so far.
func (f *Fetch) Moved() int64 { return f.upload.bytes.Load() + f.download.bytes.Load() }

// End gives back what the fetch holds, tells the observer, and returns the outcome. ctx is that of the other steps.
func (f *Fetch) End(ctx context.Context) Attempt {
	if f.passed == ended {
		return f.attempt
	}
	whole := f.download.ended.Load() && f.upgraded == nil
	switch cut, wasCut := errors.AsType[Cut](context.Cause(ctx)); {
	case wasCut && !whole:
		f.fail(cut.Code, cut.Detail)
	case f.attempt.Code == "":
		f.givenUp()
	case f.download.broken.Load() && f.upgraded == nil && ctx.Err() == nil:
		f.fail(ConnectionFailed, "the answer of "+f.target.Host+" broke off before its end")
	}
	switch {
	case f.conn == nil:
	case f.intact() && whole:
		f.proxy.fetches.Put(f.conn)
	default:
		f.conn.Discard()
	}
	if f.passed != sent {
		f.refund(ctx)
	}
	f.attempt.BytesSent, f.attempt.BytesReceived = f.upload.bytes.Load(), f.download.bytes.Load()
	f.passed = ended
	f.finish(ctx)
	return f.attempt
}

// meter notes how far a body has come, for other goroutines to see.
type meter struct {
	from          io.Reader
	bytes         atomic.Int64
	ended, broken atomic.Bool
}

func (m *meter) Read(into []byte) (int, error) {
	n, err := m.from.Read(into)
	m.bytes.Add(int64(n))
	if errors.Is(err, io.EOF) {
		m.ended.Store(true)
	} else if err != nil {
		m.broken.Store(true)
	}
	return n, err
}
