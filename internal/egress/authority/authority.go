// Package authority decides, before every attempt, whether its sender may still
// send. Sign-in belongs to the application, which posts revocations, answers
// POSTERN_AUTHZ_URL, or both.
package authority

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/postern/postern/internal/egress/operator"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/proxy"
)

// AskTimeout bounds a question to POSTERN_AUTHZ_URL.
const AskTimeout = 3 * time.Second

var errRevoked = fmt.Errorf("this organization or account is %w; delete the revocation to send again", proxy.ErrRevoked)

// Authority is safe for concurrent use.
type Authority struct {
	revocations *revocations
	application *operator.Service
}

// New returns an Authority. Either source may be nil.
func New(revoked *store.Store, application *operator.Service) *Authority {
	a := &Authority{application: application}
	if revoked != nil {
		a.revocations = newRevocations(revoked)
	}
	return a
}

// Authorize is the function of [proxy.Config].
func (a *Authority) Authorize(ctx context.Context, sender proxy.Sender) (confirm proxy.Confirm, err error) {
	if a.revocations != nil {
		subject, mark := store.Subject{Org: sender.Org, Account: sender.Account}, a.revocations.store.Mark()
		if err := a.revocations.check(ctx, subject); err != nil {
			return nil, err
		}
		confirm = func(ctx context.Context) error {
			return mark.IfStale(ctx, func(ctx context.Context) error { return a.revocations.check(ctx, subject) })
		}
	}
	if a.application != nil {
		err = a.ask(ctx, sender)
	}
	return confirm, err
}

// ask takes only a plain yes or no for an answer. Anything else means wait.
func (a *Authority) ask(ctx context.Context, sender proxy.Sender) error {
	question, err := json.Marshal(struct {
		Org        string `json:"org"`
		Account    string `json:"account"`
		EndpointID string `json:"endpoint_id"`
	}(sender))
	if err != nil {
		return err
	}
	status, body, err := a.application.Post(ctx, question)
	var answer struct {
		Allow *bool `json:"allow"`
	}
	switch {
	case err != nil:
		return fmt.Errorf("POSTERN_AUTHZ_URL did not decide: %w", err)
	case status != http.StatusOK:
		return fmt.Errorf("POSTERN_AUTHZ_URL did not decide: it answered %d, and only a 200 decides", status)
	case json.Unmarshal(body, &answer) != nil || answer.Allow == nil:
		return errors.New(`POSTERN_AUTHZ_URL did not decide: its answer must be {"allow": true} or {"allow": false}`)
	case !*answer.Allow:
		return fmt.Errorf("POSTERN_AUTHZ_URL says that this sender's authority is %w", proxy.ErrRevoked)
	}
	return nil
}
