package api

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/wire"
)

// operation describes a route, for the mux and for the OpenAPI document alike.
type operation struct {
	pattern string // "POST /v1/send"
	id      string
	summary string
	status  int // 200 unless set
	query   []string
	// managing routes change what Postern will do, and leave an audit line.
	managing bool
	// optionalBody lets a caller send no body at all.
	optionalBody bool

	right   auth.Right
	in, out reflect.Type
}

func (op operation) hasID() bool { return strings.Contains(op.pattern, "{id}") }

// none is the input of a route that takes no fields, and the output of one that
// has no document to give.
type none struct{}

// call is one request under way.
type call struct {
	ingress.Call
	api   *API
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
}

func (a *API) newCall(w http.ResponseWriter, r *http.Request, route string) *call {
	return &call{Call: ingress.BeginCall(route, r, a.Record), api: a, w: w, r: r}
}

// handle is the only way onto the mux.
func (a *API) handle(pattern string, right auth.Right, serve http.HandlerFunc) {
	a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := auth.From(r.Context()).May(right); err != nil {
			a.newCall(w, r, pattern).fail(wire.AsProblem(err))
			return
		}
		serve(w, r)
	})
}

// route adds a route whose body decodes into In and whose answer is Out, for the callers
// that have a right.
func route[In, Out any](a *API, right auth.Right, op operation, serve func(c *call, in *In) (Out, error)) {
	op.in, op.out, op.status = reflect.TypeFor[In](), reflect.TypeFor[Out](), cmp.Or(op.status, http.StatusOK)
	op.optionalBody = op.optionalBody || op.in == reflect.TypeFor[none]()
	op.right = right
	a.operations = append(a.operations, op)
	a.handle(op.pattern, right, func(w http.ResponseWriter, r *http.Request) {
		c := a.newCall(w, r, op.pattern)
		c.Noteworthy = op.managing
		out, err := run(c, op, serve)
		if err != nil {
			c.fail(wire.AsProblem(err))
			return
		}
		c.End(op.status, nil)
		switch {
		case op.status == http.StatusNoContent:
			w.WriteHeader(op.status)
		case op.out != reflect.TypeFor[none]():
			wire.WriteJSON(w, op.status, out)
		}
	})
}

func run[In, Out any](c *call, op operation, serve func(c *call, in *In) (Out, error)) (out Out, err error) {
	if c.query, err = wire.ParseQuery(c.r.URL.RawQuery, op.query); err != nil {
		return out, err
	}
	// A byte of a body may take six in JSON, and the other fields need room too.
	body, release, err := c.api.Intake.Read(c.r, 6*c.api.Composer.MaxBody+64<<10)
	if err != nil {
		return out, err
	}
	defer release()
	var in In
	if err := wire.Decode(body, &in, op.optionalBody); err != nil {
		if encoding := c.r.Header.Get("Content-Encoding"); encoding != "" && !strings.EqualFold(encoding, "identity") {
			err = wire.BadField("Content-Encoding", "is not supported; send the JSON without compression")
		}
		return out, err
	}
	return serve(c, &in)
}

func (c *call) context() context.Context { return c.r.Context() }

func (c *call) traceParent() string { return ingress.TraceParent(c.r) }

func (c *call) fail(problem *wire.Problem) {
	c.End(0, problem)
	problem.Write(c.w)
	ingress.Drain(c.w, c.r)
}
