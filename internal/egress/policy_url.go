package egress

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/postern/postern/internal/config"
	"github.com/postern/postern/internal/config/policyfile"
	"github.com/postern/postern/internal/egress/operator"
)

// fetchEvery is also how long a fetch may take, so a change arrives within 10 s.
const fetchEvery = 4 * time.Second

// ErrPolicyURL starts each error of fetching the policy.
var ErrPolicyURL = errors.New("POSTERN_POLICY_URL cannot be read")

// policyURL follows POSTERN_POLICY_URL. Only failing may be used concurrently.
type policyURL struct {
	settings *config.Settings
	service  *operator.Service
	latest   operator.Document
	failing  atomic.Bool
}

// openPolicyURL returns the source, and its first text. Unless there is an error, the caller must close its service.
func openPolicyURL(settings *config.Settings) (*policyURL, string, error) {
	roots, err := settings.PolicyRoots()
	if err == nil && roots == nil {
		roots, err = settings.RootCAs()
	}
	if err != nil {
		return nil, "", err
	}
	service, err := operator.New(settings.PolicyURL, roots, fetchEvery)
	if err != nil {
		return nil, "", config.Invalid("POLICY_URL", err)
	}
	u := &policyURL{settings: settings, service: service}
	text, _, err := u.poll(context.Background(), true)
	if err != nil {
		service.Close()
	}
	return u, text, err
}

// poll reports whether there is news: another text, or the start or the end of an outage. If it is forced,
// whatever it finds is news.
func (u *policyURL) poll(ctx context.Context, forced bool) (text string, isNews bool, err error) {
	document, err := u.fetch(ctx)
	wasFailing := u.failing.Swap(err != nil)
	if err != nil {
		return "", ctx.Err() == nil && (forced || !wasFailing), fmt.Errorf("%w: %w", ErrPolicyURL, err)
	}
	isNews = forced || wasFailing || !bytes.Equal(document.Body, u.latest.Body)
	u.latest = document
	return string(document.Body), isNews, nil
}

func (u *policyURL) fetch(ctx context.Context) (operator.Document, error) {
	token, err := u.settings.ReadPolicyToken() // The kubelet replaces it.
	if err != nil {
		return operator.Document{}, err
	}
	document, err := u.service.Refresh(ctx, u.latest, string(token), policyfile.MaxBytes+1)
	if len(document.Body) > policyfile.MaxBytes {
		return operator.Document{}, errors.New("its answer is larger than 4 MiB")
	}
	return document, err
}

// usesPolicyURL is false where a command's flag has named a file in its place.
func usesPolicyURL(settings *config.Settings) bool {
	return settings.PolicyURL != "" && settings.PolicyFile == ""
}

// PolicyURLFailing reports whether the latest fetch of the policy failed.
func (p *Pipeline) PolicyURLFailing() bool {
	return p.sources.url != nil && p.sources.url.failing.Load()
}
