package svix

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"net/url"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// call is one request under way.
type call struct {
	ingress.Call
	*server
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
	// org is that of the application in the path, once [call.findApp] has found it.
	org string
	// status is that of a success. ended is set if the call has its line already.
	status int
	ended  bool
}

// none is the input or the output of a route that has no document.
type none struct{}

// operation describes a route.
type operation struct {
	pattern string // "POST /app"
	status  int    // 200 unless set
	query   []string
	// noteworthy routes change something or show a secret, and so leave an audit line.
	noteworthy bool
	// makesApp routes are served even if the application in their path is missing, as they may create it.
	makesApp bool
}

// handle is the only way onto the mux for a route that needs a caller.
func (s *server) handle(pattern string, serve func(*call) error) {
	s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		caller, err := s.Guard.AdmitAPI(r)
		c := s.newCall(w, r.WithContext(auth.With(r.Context(), caller)))
		if err == nil {
			err = serve(c)
		}
		if err != nil {
			c.refuse(err)
		}
	})
}

func (s *server) newCall(w http.ResponseWriter, r *http.Request) *call {
	return &call{Call: s.Log.Begin(r.Pattern, r), server: s, w: w, r: r}
}

// route adds one whose body decodes into In and whose answer is Out.
func route[In, Out any](s *server, op operation, serve func(c *call, in *In) (Out, error)) {
	method, path, _ := strings.Cut(op.pattern, " ")
	s.handle(method+" "+root+path, func(c *call) error {
		c.Noteworthy, c.status = op.noteworthy, cmp.Or(op.status, http.StatusOK)
		var in In
		release, err := c.prepare(op, &in)
		if err != nil {
			return err
		}
		defer release()
		out, err := serve(c, &in)
		if err := c.confirm(err); err != nil {
			return err
		}
		if c.status == http.StatusNoContent {
			c.w.WriteHeader(c.status)
		} else {
			wire.WriteJSON(c.w, c.status, out)
		}
		return nil
	})
}

var errNoDatabase = wire.Problemf(wire.NotFound, "Svix's API needs a database, and POSTERN_DATABASE_URL is off")

// prepare reads the call. Unless it fails, call release when the body is no longer held.
func (c *call) prepare(op operation, in any) (release func(), err error) {
	if c.Outbox == nil {
		return nil, errNoDatabase
	}
	c.query, err = parseQuery(c.r.URL.RawQuery, op.query)
	if err != nil {
		return nil, err
	}
	app := c.r.PathValue("app_id")
	if app != "" {
		err = c.findApp(app)
	}
	if err != nil && (!op.makesApp || !isNotFound(err)) {
		return nil, err
	}
	// A byte of a payload may take six in JSON, and the other fields need room too.
	body, release, err := c.Intake.ReadFor(c.org, c.r, 6*c.MaxBody+128<<10)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(wire.Decode(body, in, true), c.Admit()); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// confirm writes the line of a success. That of a failure is for [call.refuse], which knows its status.
func (c *call) confirm(err error) error {
	if err != nil {
		return err
	}
	c.ended = true
	return c.Confirm(c.status, nil)
}

func (c *call) context() context.Context { return c.r.Context() }

func (c *call) ref(id string) outbox.Ref { return outbox.Ref{ID: id, Org: c.org} }

// newID returns an id of Svix's shape. With an idempotency key it is the same for a repeat of the call.
func (c *call) newID(prefix string) string {
	key := wire.IdempotencyKeyOf(c.r.Header)
	if key == "" {
		return wire.NewID(prefix)
	}
	sum := sha256.Sum256([]byte(auth.From(c.context()).Name() + "\x00" + c.org + "\x00" + string(key)))
	return prefix + hex.EncodeToString(sum[:16])
}
