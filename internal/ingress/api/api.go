// Package api serves Postern's JSON routes.
package api

import (
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

// Config is what the routes work with.
type Config struct {
	Guard    auth.Guard
	Intake   *ingress.Intake
	Composer egress.Composer
	Pipeline *egress.Pipeline
	// Outbox is nil if there is no database.
	Outbox  *outbox.Outbox
	Metrics http.Handler
	// PortalLinkPrefix is a link to the portal up to its token, or empty if there is no portal.
	PortalLinkPrefix string
	// Log gets each management call, and each call that failed without an attempt.
	Log     ingress.Log
	Version string
}

// API is an [http.Handler]. Every route of it is behind the guard.
type API struct {
	Config
	mux        *http.ServeMux
	operations []operation
}

// New returns the API.
func New(config Config) *API {
	a := &API{Config: config, mux: http.NewServeMux()}
	a.addSendRoutes()
	a.addCheckRoutes()
	a.addDeliveryRoutes()
	a.addEventRoutes()
	a.addEndpointRoutes()
	a.addOrgRoutes()
	a.addRevocationRoutes()
	a.addPortalRoutes()
	a.addCatalogueRoutes()
	a.handle("GET /openapi.json", auth.Known, a.serveOpenAPI())
	a.handle("GET /metrics", auth.Admin, config.Metrics.ServeHTTP) // They count every caller's traffic.
	a.handle("/", auth.Known, a.noRoute)
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	caller, err := a.Guard.AdmitAPI(r)
	r = r.WithContext(auth.With(r.Context(), caller))
	if err != nil {
		problem := wire.AsProblem(err)
		if problem.Code == wire.Unauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		a.newCall(w, r, "").fail(problem)
		return
	}
	// The mux would redirect, and an id that was left empty could become another route.
	if given := r.URL.EscapedPath(); given != path.Clean(given) {
		a.newCall(w, r, "").fail(wire.Problemf(wire.NotFound,
			`the path has a doubled or final "/", or a dot as a part; check the base URL and the id`))
		return
	}
	a.mux.ServeHTTP(w, r)
}

// noRoute answers with a problem where the mux would answer with plain text.
func (a *API) noRoute(w http.ResponseWriter, r *http.Request) {
	methods := slices.DeleteFunc([]string{
		http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete,
	}, func(method string) bool {
		_, pattern := a.mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host})
		return pattern == "/"
	})
	problem := wire.Problemf(wire.NotFound, "there is no such route; /openapi.json lists them")
	if allowed := strings.Join(methods, ", "); allowed != "" {
		w.Header().Set("Allow", allowed)
		problem = wire.Invalidf("this route takes %s", allowed).WithStatus(http.StatusMethodNotAllowed)
	}
	a.newCall(w, r, "").fail(problem)
}
