package portal

import (
	"cmp"
	"context"
	"embed"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/ingress/pages"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

//go:embed templates
var templates embed.FS

// Config is what the pages work with.
type Config struct {
	// URL is the public address, with no final "/".
	URL            string
	Name, Color    string
	Logo           pages.Image
	FrameAncestors []string

	Pipeline *egress.Pipeline
	Outbox   *outbox.Outbox
	// CallerRevoked reports whether a revocation stops the caller of that name.
	CallerRevoked func(ctx context.Context, caller string) bool
	// Log gets each action and each reading of a payload. Visitors without a session leave no line.
	Log ingress.Log
}

type portal struct {
	Config
	base   string
	site   *pages.Site
	mux    *http.ServeMux
	bounds *bounds
}

// LinkPrefix returns the address at which a link starts its session, up to its token.
func LinkPrefix(portalURL string) string { return portalURL + "/enter?token=" }

// New returns the handler of the portal's listener.
func New(config Config) (http.Handler, error) {
	public, err := url.Parse(config.URL)
	if err != nil {
		return nil, err
	}
	p := &portal{Config: config, base: public.Path, mux: http.NewServeMux()}
	p.bounds, err = newBounds()
	if err != nil {
		return nil, err
	}
	p.site = pages.New(pages.Config{
		Name: cmp.Or(config.Name, "Webhooks"), Base: p.base, Origin: public.Scheme + "://" + public.Host,
		Color: config.Color, Logo: config.Logo, FrameAncestors: config.FrameAncestors,
		// A strict cookie would be held back on the way in from the application's site.
		SameSite: http.SameSiteLaxMode, Customers: true, Templates: templates, Outbox: config.Outbox,
	})
	p.addOpenRoutes()
	p.addSessionRoutes()
	p.addEndpointRoutes()
	p.addSettingsRoutes()
	p.addDeliveryRoutes()
	p.addGuideRoutes()
	return p.site.Protect(p), nil
}

func (p *portal) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// A proxy in front may have taken the path of the public address off.
	if !strings.HasPrefix(r.URL.Path+"/", p.base+"/") {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = p.base+r.URL.Path, ""
	}
	// The mux redirects these by itself.
	if at := r.URL.Path; at == p.base || at != p.base+"/" && at != path.Clean(at) {
		p.bounds.delayStranger()
	}
	p.mux.ServeHTTP(w, r)
}

// addOpenRoutes adds what needs no session: the assets, and the page for any other address.
func (p *portal) addOpenRoutes() {
	open := http.NewServeMux()
	p.site.ServeAssets(open)
	open.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		p.newVisit(w, r, "").showProblem(wire.Problemf(wire.NotFound, "there is no such page"))
	})
	p.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		p.bounds.delayStranger()
		open.ServeHTTP(w, r)
	})
}

// handler answers a visit, or returns the problem to show instead.
type handler func(*visit) error

// open adds a route that looks after its own admission. Its path is below the base.
func (p *portal) open(method, below string, serve handler) {
	route := method + " /portal" + strings.TrimSuffix(below, "/{$}")
	p.mux.HandleFunc(method+" "+p.base+below, func(w http.ResponseWriter, r *http.Request) {
		v := p.newVisit(w, r, route)
		v.showProblem(serve(v))
	})
}

// page adds one that a session may read.
func (p *portal) page(below string, serve handler) {
	p.open(http.MethodGet, below, withSession(func(v *visit) error {
		if v.ShowsAnswer() {
			return nil
		}
		return serve(v)
	}))
}

// action adds a form that changes something. A page that it answers with is shown at its own address.
func (p *portal) action(below string, serve handler) {
	p.open(http.MethodPost, below, withSession(func(v *visit) error {
		if v.ReadOnly() {
			v.call.End(0, errReadOnly)
			return errReadOnly
		}
		return v.Once(v.Here(), func() { v.showProblem(serve(v)) })
	}))
}
