package injector

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/config/policyfile"
	"github.com/postern/postern/internal/config/watch"
	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/wire"
)

// Policies serves each sidecar its part of POSTERN_POLICY_FILE.
type Policies struct {
	settings *config.Settings
	file     *watch.Files[string]
	current  atomic.Pointer[loadedPolicy]
}

// loadedPolicy never changes.
type loadedPolicy struct {
	rulebook *egress.Rulebook
	// byCaller makes each caller's policy at its first use. That of "" is for a pod that is no caller.
	byCaller map[string]func() (callerPolicy, error)
}

// callerPolicy is what one caller's sidecars get.
type callerPolicy struct {
	text []byte
	etag string
}

// OpenPolicies loads the file. Unless there is an error, the caller must close it.
func OpenPolicies(settings *config.Settings) (*Policies, error) {
	if settings.PolicyFile == "" {
		return nil, config.Invalid("POLICY_FILE", errors.New("is needed by the injector"))
	}
	file, text, err := watch.Open(func() (string, error) { return egress.ReadPolicyFile(settings) }, settings.PolicyFile)
	if err != nil {
		return nil, err
	}
	p := &Policies{settings: settings, file: file}
	if err := p.load(text); err != nil {
		file.Close()
		return nil, err
	}
	return p, nil
}

// Close stops following the file.
func (p *Policies) Close() { p.file.Close() }

// Digest is that of the whole policy in force.
func (p *Policies) Digest() string { return p.current.Load().rulebook.Policy.Digest() }

func (p *Policies) load(text string) error {
	rulebook, err := egress.Compile(p.settings, text)
	if err != nil {
		return err
	}
	if old := p.current.Load(); old != nil && old.rulebook.Callers.HasCallers() && !rulebook.Callers.HasCallers() {
		return egress.ErrWouldOpen
	}
	cutter, err := policyfile.NewCutter(p.settings.PolicyFile, []byte(text))
	if err != nil {
		return err
	}
	next := &loadedPolicy{rulebook, map[string]func() (callerPolicy, error){}}
	for _, name := range append(slices.Collect(maps.Keys(rulebook.Declared)), "") {
		next.byCaller[name] = sync.OnceValues(func() (callerPolicy, error) {
			text, err := cutter.For(name)
			return callerPolicy{text, fmt.Sprintf(`"%x"`, sha256.Sum256(text))}, err
		})
	}
	p.current.Store(next)
	return nil
}

// Watch loads the file on each signal and when it changes, until ctx ends. After an error the old policy stays.
func (p *Policies) Watch(ctx context.Context, signals <-chan os.Signal, tell func(error)) {
	p.file.Follow(ctx, signals, p.load, tell)
}

// Handler serves /policy to the bearer of a token of the issuer's.
func (p *Policies) Handler(jwts *auth.JWTs) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /policy", func(w http.ResponseWriter, r *http.Request) {
		subject, err := jwts.Subject(r.Context(), strings.TrimSpace(auth.Bearer(r.Header.Get("Authorization"))))
		var own callerPolicy
		if err == nil {
			loaded := p.current.Load()
			own, err = loaded.byCaller[loaded.rulebook.Callers.OfSubject(subject).Name()]()
		}
		if err != nil {
			wire.AsProblem(err).Write(w)
			return
		}
		w.Header().Set("Content-Type", "application/yaml")
		w.Header().Set("Cache-Control", "private, no-cache")
		w.Header().Set("ETag", own.etag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(own.text))
	})
	return mux
}
