// Package svix answers the operations of Svix's open-source server under /api/v1, so that its SDKs work
// unchanged. It only translates: the guard says who calls, and the outbox what they may do.
package svix

import (
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

const root = "/api/v1"

// Config is what the routes work with.
type Config struct {
	Guard  auth.Guard
	Intake *ingress.Intake
	// Outbox is nil if there is no database.
	Outbox  *outbox.Outbox
	Log     ingress.Log
	MaxBody int
	// Retention is how long a payload is kept.
	Retention time.Duration
	// PortalLinkPrefix is a link to the portal up to its token, or empty if there is no portal.
	PortalLinkPrefix string
}

type server struct {
	Config
	mux *http.ServeMux
}

// Mount puts the routes in front of next.
func Mount(config Config, next http.Handler) http.Handler {
	s := &server{Config: config, mux: http.NewServeMux()}
	s.addApplicationRoutes()
	s.addEndpointRoutes()
	s.addCredentialRoutes()
	s.addMessageRoutes()
	s.addDeliveryRoutes()
	s.addAttemptRoutes()
	s.addEventTypeRoutes()
	s.addPortalRoutes()
	s.addRefusals()
	for _, probe := range []string{"/health", "/health/ping"} { // Like /healthz, these need no token.
		s.mux.HandleFunc("GET "+root+probe, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, root+"/") {
			next.ServeHTTP(w, r)
			return
		}
		// Older SDKs end each path with a "/".
		r.URL.Path, r.URL.RawPath = strings.TrimSuffix(r.URL.Path, "/"), strings.TrimSuffix(r.URL.RawPath, "/")
		if given := r.URL.EscapedPath(); given != path.Clean(given) { // The mux would redirect to another route.
			r.URL.Path, r.URL.RawPath = root+"/-", ""
		}
		s.mux.ServeHTTP(w, r)
	})
}

// hostedOnly are the operations that the SDKs know and the open-source server lacks, with what to do in their place.
var hostedOnly = map[string]string{
	"/app/{app_id}/endpoint/{endpoint_id}/transformation": "give the endpoint a transform through /v1/endpoints",
	"/app/{app_id}/endpoint/{endpoint_id}/replay-missing": "use recover",
	"/app/{app_id}/endpoint/{endpoint_id}/bulk-replay":    "use /v1/endpoints/{id}/recover with include_delivered",
	"/app/{app_id}/endpoint/{endpoint_id}/attempt-stats":  "use /v1/endpoints/{id}/stats",
	"/auth/app/{app_id}/expire-all":                       "use DELETE /v1/portal-links",
	"/auth/dashboard-access/{app_id}":                     "use app-portal-access",
	"/operational-webhook/":                               "use POSTERN_NOTIFY_URL",
}

func (s *server) addRefusals() {
	for missing, instead := range hostedOnly {
		s.handle(root+missing, func(*call) error {
			return wire.Problemf(wire.NotFound, "Postern has no %s; %s", missing, instead)
		})
	}
	s.handle("/", func(c *call) error {
		c.Line.Route = ""
		problem := wire.Problemf(wire.NotFound, "Postern answers only the operations of Svix's open-source server")
		c.End(0, problem) // Its line and the console must not get the path.
		c.ended = true
		return wire.Problemf(wire.NotFound, "%.16s %.200s: %s", c.r.Method, c.r.URL.EscapedPath(), problem.Detail)
	})
}
