// Package console serves the pages under /ui. They are rendered on the server,
// have no script, and act through the same outbox as the API.
package console

import (
	"net/http"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/postern/postern/internal/audit"
	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const (
	root = "/ui"

	contentPolicy = "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)

// Config is what the pages work with.
type Config struct {
	Guard auth.Guard

	Pipeline *egress.Pipeline
	// Outbox is nil if there is no database.
	Outbox   *outbox.Outbox
	Activity *Activity
	// Record gets each action, each sign-in and each request that the guard refused.
	Record  func(audit.Record)
	Version string
}

type console struct {
	Config
	mux     *http.ServeMux
	started time.Time
	// spent holds the marks of the forms that were sent last.
	spent *lru.Cache[string, struct{}]
}

// Mount puts the console, which has a guard of its own, in front of next.
func Mount(config Config, next http.Handler) http.Handler {
	c := &console{Config: config, mux: http.NewServeMux(), started: time.Now()}
	c.spent, _ = lru.New[string, struct{}](maxSpentForms) // Only a size below 1 fails.

	c.mux.Handle("GET /ui/console.css", asset("console.css"))
	c.mux.Handle("GET /ui/icon.svg", asset("icon.svg"))
	c.open("POST /ui/sign-in", (*visit).signIn)
	c.open("POST /ui/sign-out", (*visit).signOut)
	for _, pattern := range []string{"GET /ui", "GET /ui/{$}", "GET /ui/sign-in", "GET /ui/sign-out"} {
		c.page(pattern, (*visit).overview)
	}
	c.page("GET /ui/refusals", (*visit).refusals)
	c.page("POST /ui/refusals", (*visit).check)
	c.addDeliveryRoutes()
	c.addEndpointRoutes()
	c.page("/", func(*visit) error { return wire.Problemf(wire.NotFound, "there is no such page") })

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != root && !strings.HasPrefix(r.URL.Path, root+"/") {
			next.ServeHTTP(w, r)
			return
		}
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		// With no-referrer, a form's Origin would be "null".
		header.Set("Referrer-Policy", "same-origin")
		c.mux.ServeHTTP(w, r)
	})
}

// handler answers a visit, or returns the problem to show instead.
type handler func(*visit) error

// open adds a route that needs no sign-in.
func (c *console) open(pattern string, serve handler) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v := c.newVisit(w, r)
		if problem := v.checkCaller(); problem != nil {
			v.call.End(0, problem)
			v.showProblem(problem)
			return
		}
		v.refusal = v.admit()
		err := v.readInput()
		if err == nil {
			err = serve(v)
		}
		if err != nil {
			v.showProblem(wire.AsProblem(err))
		}
	})
}

// page adds a route behind the sign-in.
func (c *console) page(pattern string, serve handler) {
	c.open(pattern, func(v *visit) error {
		if !v.Admitted {
			return v.askForToken()
		}
		return serve(v)
	})
}

// stored adds a page that needs the outbox.
func (c *console) stored(pattern string, serve handler) {
	c.page(pattern, func(v *visit) error {
		if c.Outbox == nil {
			if v.r.Method == http.MethodPost {
				v.status = http.StatusNotFound
			}
			return show(v, "stateless", "No database", none{})
		}
		return serve(v)
	})
}
