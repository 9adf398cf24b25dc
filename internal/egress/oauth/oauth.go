package oauth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/postern/postern/internal/recent"
	"github.com/postern/postern/proxy"
)

// maxKept bounds the tokens in memory. One that is dropped is read from its [Store] again.
const maxKept = 2048

// tooNewToBlame keeps a receiver that forbids everything from costing a token for each attempt.
const tooNewToBlame = time.Minute

// Client is a sender's registration at a token server.
type Client struct {
	TokenURL, ID, Secret string
	Scopes               []string
	Audience, Resource   string
	// Generation tells apart clients that are otherwise the same, and must not share a token.
	Generation string
}

// Token is a bearer token.
type Token struct {
	Value string
	Until time.Time
	// Method is how it was asked for.
	Method Method
	// lifeStated is set if its server has just said how long it lasts.
	lifeStated bool
}

// Usable reports whether the token is still worth sending.
func (t Token) Usable() bool {
	return t.Value != "" && time.Now().Before(t.Until)
}

// Store keeps one client's token where all replicas find it.
type Store interface {
	// Take returns a usable token other than the refused one. If it returns none, it is this
	// caller's turn to fetch one, and then to call Put, be it with none. The Method is set in either case.
	Take(ctx context.Context, refused string) (Token, error)
	Put(ctx context.Context, token Token)
}

// Pipeline is the one way out.
type Pipeline interface {
	Send(ctx context.Context, request proxy.Request) proxy.Attempt
}

// Tokens is safe for concurrent use.
type Tokens struct {
	pipeline Pipeline
	kept     recent.Cache[key, *entry]
}

type key struct {
	sender proxy.Sender
	client [sha256.Size]byte
}

// New returns Tokens that has none yet.
func New(pipeline Pipeline) *Tokens {
	return &Tokens{pipeline: pipeline, kept: recent.New[key, *entry](maxKept)}
}

// entry lets the requests of one client share a token, and the wait for it.
type entry struct {
	// turn is held by the request that looks for a token.
	turn *semaphore.Weighted
	// search belongs to whoever holds the turn.
	search  search
	current atomic.Pointer[outcome]

	mu      sync.Mutex
	refused string
}

// outcome is a token or a failure.
type outcome struct {
	token   Token
	failure *proxy.Attempt
	// untried is set from a token's fetch until the receiver has accepted it.
	untried   atomic.Bool
	fetchedAt time.Time
}

// Use is one request's use of a token.
type Use struct {
	entry  *entry
	client Client
	store  Store
	via    *transport
	got    *outcome
}

// For returns a request's use of a client's token.
func (t *Tokens) For(request *proxy.Request, client Client, store Store) *Use {
	return &Use{
		entry:  t.entryFor(key{request.Sender, sha256.Sum256(fmt.Appendf(nil, "%q", client))}),
		client: client, store: store,
		via: &transport{pipeline: t.pipeline, like: proxy.Request{
			Sender: request.Sender, Labels: request.Labels, ID: request.ID, TLS: request.TLS, Timeout: request.Timeout,
		}},
	}
}

// AddTo gives an attempt the token, or else ends it with the reason why there is none. It comes after the
// attempt's target has been checked, and before its slot, since a fetch needs a slot too. A nil Use adds nothing.
func (u *Use) AddTo(ctx context.Context, out *proxy.Outgoing) bool {
	if u == nil {
		return true
	}
	u.got = u.entry.get(ctx, func(refused string) *outcome {
		token, err := u.store.Take(ctx, refused)
		if err != nil || token.Value != "" {
			return &outcome{token: token, failure: notNow(err)}
		}
		token, failure := u.via.fetch(ctx, u.client, token.Method, &u.entry.search)
		u.store.Put(context.WithoutCancel(ctx), token)
		fetched := &outcome{token: token, failure: failure, fetchedAt: time.Now()}
		fetched.untried.Store(true)
		return fetched
	})
	if u.got.failure != nil {
		out.FailLike(u.got.failure)
		return false
	}
	out.SetAuthorization("Bearer " + u.got.token.Value)
	return true
}

func (t *Tokens) entryFor(k key) *entry {
	e, found := t.kept.Get(k)
	if !found {
		e = &entry{turn: semaphore.NewWeighted(1)}
		if first, raced := t.kept.PeekOrAdd(k, e); raced {
			return first
		}
	}
	return e
}

func (e *entry) get(ctx context.Context, find func(refused string) *outcome) *outcome {
	seen := e.current.Load()
	if seen != nil && seen.token.Usable() && seen.token.Value != e.lastRefused() {
		return seen
	}
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return &outcome{failure: notNow(err)}
	}
	defer e.turn.Release(1)
	if e.current.Load() == seen { // Otherwise it shares what the one before it got.
		found := find(e.lastRefused())
		e.mu.Lock()
		defer e.mu.Unlock()
		e.current.Store(found)
		if found.failure == nil {
			e.refused = "" // A server may hand out the same token again.
		}
	}
	return e.current.Load()
}

func (e *entry) lastRefused() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.refused
}

// Stale drops the token if the receiver refused it. It reports whether the request deserves another
// try at no cost, which it does not if a new token was no good either. A nil Use has no token.
func (u *Use) Stale(attempt *proxy.Attempt) bool {
	if u == nil || attempt.Response.Status == 0 {
		return false
	}
	switch attempt.Response.Status {
	case http.StatusUnauthorized:
	case http.StatusForbidden: // Many gateways say that of a token which has run out.
		if u.got.untried.Load() && u.got.token.lifeStated && time.Since(u.got.fetchedAt) < tooNewToBlame {
			return false
		}
	default:
		u.got.untried.Store(false)
		return false
	}
	e := u.entry
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.current.Load().token.Value == u.got.token.Value {
		e.refused = u.got.token.Value
	}
	return !u.got.untried.Load()
}

func notNow(err error) *proxy.Attempt {
	if err == nil {
		return nil
	}
	return &proxy.Attempt{Code: proxy.Unavailable, Detail: "no token for now: " + err.Error(), RetryAfter: time.Second}
}
