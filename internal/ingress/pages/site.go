package pages

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/recent"
)

//go:embed templates assets
var files embed.FS

// Config describes a site.
type Config struct {
	// Name is in the bar, and ends each title.
	Name string
	// Base starts every path. It is empty, or such as "/ui".
	Base string
	// Origin is where browsers find the site, such as "https://hooks.example.com", if that is known.
	Origin string
	// Color is empty, or a brand's as "#rrggbb". It is made as light or dark as text needs.
	Color string
	// Logo replaces Postern's own, unless it is empty.
	Logo Image
	// FrameAncestors are the origins that may show the site in a frame. Its cookies then need TLS.
	FrameAncestors []string
	// SameSite is that of the site's cookies, unless it may be in a frame.
	SameSite http.SameSite
	// Customers is set if the visitors are not the operator's own people.
	Customers bool
	// Templates has the site's own, as templates/*.html.
	Templates fs.FS
	// Outbox keeps the answers to forms. Without it, [Visit.Once] must not be called.
	Outbox *outbox.Outbox
}

// Image is a file's content, and its media type.
type Image struct {
	Type    string
	Content []byte
}

// Site is safe for concurrent use.
type Site struct {
	config Config
	// templates are parsed on first use: most sidecars never show a page.
	templates func() *template.Template
	figures   recent.Cache[outbox.Ref, *latestFigures]
}

// New returns a Site.
func New(config Config) *Site {
	s := &Site{config: config, figures: recent.New[outbox.Ref, *latestFigures](maxCachedFigures)}
	s.templates = sync.OnceValue(func() *template.Template {
		shared := template.Must(template.New("").Funcs(template.FuncMap{
			"base": func() string { return config.Base }, "siteName": func() string { return config.Name },
			"customer": func() bool { return config.Customers }, "disclose": s.disclose, "advice": advice,
			"once": rand.Text, "copyable": newCopyable, "join": strings.Join,
			"number": Number, "relative": relative, "span": span, "stamp": stamp, "milliseconds": milliseconds,
			"tone": tone, "phases": phases, "outcome": s.outcome, "masked": masked,
			"isAhead": func(t time.Time) bool { return t.After(time.Now()) },
		}).ParseFS(files, "templates/*.html"))
		return template.Must(shared.ParseFS(config.Templates, "templates/*.html"))
	})
	return s
}

// Protect gives every answer the headers that keep a page out of caches and others' frames, and its text inert.
func (s *Site) Protect(next http.Handler) http.Handler {
	policy := "default-src 'none'; style-src 'self'; img-src 'self'; base-uri 'none'; form-action 'self'; " +
		"frame-ancestors " + cmp.Or(strings.Join(s.config.FrameAncestors, " "), "'none'")
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy)
		header.Set("Cache-Control", "no-store")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		// With no-referrer, a form's Origin would be "null".
		header.Set("Referrer-Policy", "same-origin")
		next.ServeHTTP(w, r)
	})
}

// ServeAssets adds the routes of the style sheet and the images, which need no sign-in.
func (s *Site) ServeAssets(mux *http.ServeMux) {
	styles, _ := files.ReadFile("assets/pages.css") // It is embedded,
	icon, _ := files.ReadFile("assets/icon.svg")    // as is this.
	if s.config.Color != "" {
		styles = fmt.Appendf(styles, ":root { --brand: %s; }\n", s.config.Color)
	}
	logo := s.config.Logo
	if len(logo.Content) == 0 {
		logo = Image{Type: "image/svg+xml", Content: icon}
	}
	mux.Handle("GET "+s.config.Base+"/pages.css", asset("text/css; charset=utf-8", styles))
	mux.Handle("GET "+s.config.Base+"/logo", asset(logo.Type, logo.Content))
	mux.HandleFunc("GET "+s.config.Base+"/forget", s.forget)
}

func asset(mediaType string, content []byte) http.HandlerFunc {
	tag := fmt.Sprintf(`"%x"`, sha256.Sum256(content))
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", mediaType)
		w.Header().Set("Cache-Control", "no-cache")
		w.Header().Set("Etag", tag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}
