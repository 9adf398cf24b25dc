package forward

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// isFetch reports whether a request asks for no signature.
func isFetch(r *http.Request) bool {
	for name := range r.Header {
		if isOwn(name) && name != "Postern-Org" && name != "Postern-Account" {
			return false
		}
	}
	return r.Method != http.MethodConnect
}

func (x *exchange) fetch(user string) error {
	sender, err := x.unsignedSender(user, "fetch")
	if err != nil {
		return err
	}
	if given := x.r.Header.Get("Authorization"); given != "" && x.Guard.IsCredential(x.r, auth.Bearer(given)) {
		return errTokenWouldLeave()
	}
	share := x.shares.For(sender.Caller, sender.Org)
	if err := x.reserveTunnel(share); err != nil {
		return err
	}
	defer x.releaseTunnel(share)
	ctx, cut := context.WithCancelCause(x.r.Context())
	defer cut(nil)

	body := &upload{body: x.r.Body, control: http.NewResponseController(x.w)}
	body.ended.Store(x.r.ContentLength == 0)
	request := proxy.FetchRequest{
		Sender: sender, Labels: auth.From(ctx).Labels("fetch", ingress.TraceParent(x.r)),
		Method: x.r.Method, URL: x.givenURL(), Header: x.r.Header.Clone(), Body: body, ContentLength: x.r.ContentLength,
		Spellings: ingress.Spellings(x.r),
	}
	maps.DeleteFunc(request.Header, func(name string, _ []string) bool { return isOwn(name) })
	fetch := x.Pipeline.BeginFetch(request)
	checked, allowed := fetch.Check(ctx)
	if !allowed {
		return wire.Failure(new(fetch.End(ctx)))
	}

	// The watch takes the place of the server's time limits, which are for webhooks.
	use := policy.Use{Kind: policy.Fetch, Method: request.Method, Header: request.Header}
	defer x.watchFetch(fetch, x.permit(&checked, request.URL, use), cut)()
	defer context.AfterFunc(x.cut, func() { cut(errFetchShutdown) })()
	_ = body.control.SetWriteDeadline(time.Time{}) // It fails only on a closed connection, and so will the write.
	defer body.begin(ctx)()

	answer, answered := fetch.Send(ctx)
	if !body.ended.Load() {
		x.w.Header().Set("Connection", "close") // What is left of the body may never be read.
	}
	whole := true
	switch {
	case !answered:
		_ = body.control.SetWriteDeadline(time.Now().Add(linger))
		x.writeProblem(wire.Failure(new(fetch.End(ctx))))
	case answer.WebSocket != nil:
		x.relayWebSocket(ctx, cut, answer)
	default:
		whole = x.relayAnswer(ctx, answer)
	}
	fetch.End(ctx)
	if !whole {
		body.detach(0)
		panic(http.ErrAbortHandler) // Only a broken connection tells the client that the answer is not whole.
	}
	body.finish()
	return nil
}

// watchFetch cuts a fetch off by the tunnels' rule, until stop is called.
func (h *Handler) watchFetch(fetch *proxy.Fetch, allowed *permit, cut context.CancelCauseFunc) (stop func()) {
	moving := stillness[int64]{since: time.Now()}
	return h.watcher.add(&watched{
		permit: allowed,
		inspect: func() proxy.Code {
			if moving.observe(fetch.Moved()) >= h.TunnelIdle {
				return endIdle
			}
			return ""
		},
		end: func(why proxy.Code) {
			if why == endIdle {
				cut(errFetchIdle)
			} else {
				cut(proxy.Cut{Code: why, Detail: "the fetch was cut off, as a new policy or a revocation refuses it"})
			}
		},
	})
}

var (
	errFetchIdle     = proxy.Cut{Code: proxy.Timeout, Detail: "neither side sent a byte for POSTERN_PROXY_TUNNEL_IDLE"}
	errFetchShutdown = proxy.Cut{Code: proxy.Unavailable, Detail: "Postern is shutting down; try again shortly"}
)

// answerHeader adds a host's fields to header, but none that would speak for Postern.
func answerHeader(header http.Header, answer proxy.FetchAnswer) {
	header["Content-Type"] = nil // Or net/http would guess one.
	for name, values := range answer.Header {
		if !isOwn(name) {
			header[name] = values
		}
	}
	header.Set("Postern-Code", string(proxy.Fetched))
	header.Set("Proxy-Status", relayStatus(answer.Status))
}

// relayAnswer passes each piece on as it comes, and reports whether the client was given all.
func (x *exchange) relayAnswer(ctx context.Context, answer proxy.FetchAnswer) (whole bool) {
	control := http.NewResponseController(x.w)
	stopAwaitingCut := context.AfterFunc(ctx, func() { _ = control.SetWriteDeadline(time.Now()) })
	answerHeader(x.w.Header(), answer)
	x.w.WriteHeader(answer.Status)
	buffer, _ := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)

	var err error
	if answer.ContentLength < 0 {
		err = control.Flush() // The first event of a stream may be a long way off.
	}
	for err == nil {
		var n int
		n, err = answer.Body.Read(buffer[:])
		_, failure := x.w.Write(buffer[:n])
		if n > 0 && failure != nil {
			err = failure
		} else if err == nil {
			err = control.Flush()
		}
	}
	wasCut := !stopAwaitingCut()
	if wasCut || !errors.Is(err, io.EOF) {
		return false
	}
	return control.SetWriteDeadline(time.Now().Add(x.TunnelIdle)) == nil // net/http writes the last piece, unwatched.
}

func (x *exchange) relayWebSocket(ctx context.Context, cut context.CancelCauseFunc, answer proxy.FetchAnswer) {
	client, early, err := ingress.Hijack(x.w)
	if err != nil {
		return // The client has left.
	}
	header := http.Header{}
	answerHeader(header, answer)
	var head strings.Builder
	_ = header.Write(&head) // A Builder takes all.
	ended := make(chan proxy.Code, 1)
	t := &tunnel{
		client: newPeer(client), target: newPeer(answer.WebSocket),
		ended: func(why proxy.Code, _, _ int64) { ended <- why },
	}
	defer x.watcher.add(&watched{inspect: t.inspector(x.TunnelIdle), end: t.end})()
	defer context.AfterFunc(ctx, func() { t.end(endClosed) })() // The fetch has its own watch, which ends ctx.
	t.start("HTTP/1.1 101 Switching Protocols\r\n"+head.String()+"\r\n", early, "")
	if <-ended == endIdle {
		cut(errFetchIdle)
	}
}
