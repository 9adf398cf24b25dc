package console

import (
	"embed"
	"net/http"
	"strings"
	"time"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/recent"
	"github.com/postern/postern/internal/telemetry"
	"github.com/postern/postern/internal/wire"
)

const root = "/ui"

//go:embed templates
var templates embed.FS

// Config is what the pages work with.
type Config struct {
	Guard auth.Guard

	Pipeline *egress.Pipeline
	// Outbox is nil if there is no database.
	Outbox   *outbox.Outbox
	Activity *Activity
	Slots    *telemetry.SlotMonitor
	// Log gets each action, each sign-in and each request that the guard refused.
	Log     ingress.Log
	Version string
}

type console struct {
	Config
	site    *pages.Site
	mux     *http.ServeMux
	started time.Time
	// liveSessions has, by id, whether each that this process has seen lately was live then.
	liveSessions recent.Cache[string, bool]
}

// Mount puts the console, which has a guard of its own, in front of next.
func Mount(config Config, next http.Handler) http.Handler {
	c := &console{Config: config, mux: http.NewServeMux(), started: time.Now()}
	c.liveSessions = recent.New[string, bool](maxKnownSessions)
	c.site = pages.New(pages.Config{
		Name: "Postern", Base: root, SameSite: http.SameSiteStrictMode, Templates: templates, Outbox: config.Outbox,
	})
	c.site.ServeAssets(c.mux)
	c.open(signInRoute, (*visit).signIn)
	c.open("POST /ui/sign-out", (*visit).signOut)
	for _, pattern := range []string{"GET /ui", "GET /ui/{$}", "GET /ui/sign-in", "GET /ui/sign-out"} {
		c.page(pattern, (*visit).overview)
	}
	c.page("GET /ui/refusals", (*visit).refusals)
	c.page("POST /ui/refusals", (*visit).check)
	c.addDeliveryRoutes()
	c.addEndpointRoutes()
	c.page("/", func(*visit) error { return wire.Problemf(wire.NotFound, "there is no such page") })

	own := c.site.Protect(c.mux)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != root && !strings.HasPrefix(r.URL.Path, root+"/") {
			next.ServeHTTP(w, r)
			return
		}
		own.ServeHTTP(w, r)
	})
}

// handler answers a visit, or returns the problem to show instead.
type handler func(*visit) error

// open adds a route that needs no sign-in.
func (c *console) open(pattern string, serve handler) {
	c.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		v := c.newVisit(w, r)
		if err := v.checkCaller(); err != nil {
			v.call.End(0, err)
			v.showProblem(err)
			return
		}
		v.refusal = v.admit()
		err := v.ReadInput()
		if err == nil {
			v.Kept.Set("org", v.Query.Get("org"))
			err = serve(v)
		}
		v.showProblem(err)
	})
}

// page adds a route behind the sign-in.
func (c *console) page(pattern string, serve handler) {
	c.open(pattern, func(v *visit) error {
		if !v.Admitted && v.Request.PostForm.Has("token") {
			if err := v.startSession(); err != nil {
				return v.showSignIn(v.Here(), err)
			}
		}
		if !v.Admitted {
			return v.askForToken()
		}
		if v.ShowsAnswer() {
			return nil
		}
		return serve(v)
	})
}

// stored adds a page that needs the outbox.
func (c *console) stored(pattern string, serve handler) {
	c.page(pattern, func(v *visit) error {
		if c.Outbox == nil {
			if v.Request.Method == http.MethodPost {
				v.Status = http.StatusNotFound
			}
			return v.Show("stateless", "No database", nil)
		}
		return serve(v)
	})
}

// action adds a form that changes something.
func (c *console) action(pattern string, serve handler) {
	c.stored(pattern, func(v *visit) error {
		return v.Once(v.subject(), func() { v.showProblem(serve(v)) })
	})
}
