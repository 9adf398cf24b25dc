package outbox

import (
	"maps"
	"slices"
	"time"

	"github.com/postern/postern/internal/outbox/dispatch"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/signer"
)

func viewEndpoint(e *store.Endpoint) wire.Endpoint {
	view := wire.Endpoint{
		ID: e.ID, Org: e.Org, Account: e.Account, Name: e.Name, URL: e.URL, Status: wire.EndpointStatus(e.Status),
		DisabledReason: e.DisabledReason, Profile: e.Profile, Scheme: e.Scheme, HeaderPrefix: e.HeaderPrefix,
		PublicKey: publicKey(e), EventTypes: e.EventTypes, EventFilters: e.EventFilters, Verify: e.Verify,
		RetrySchedule: []string{}, RetryCount: len(e.RetrySchedule), TimeoutSeconds: int(e.Timeout / time.Second),
		DisableAfter: e.DisableAfter, ConsecutiveFailures: e.ConsecutiveFailures,
		LastAttemptAt: orNull(e.LastAttemptAt), LastSuccessAt: orNull(e.LastSuccessAt), CreatedAt: e.CreatedAt,
		Unreadable: e.Unreadable, HeaderNames: headerNames(e), Filter: e.Filter, Transform: e.Transform,
		LastFilterError: e.FilterError.Detail, LastFilterErrorAt: orNull(e.FilterError.At),
		Channels: e.Channels, Metadata: wire.Metadata(e.Metadata), FailingSince: orNull(e.FailingSince),
		UID: e.UID, Alias: e.Alias, Description: e.Description, UpdatedAt: e.UpdatedAt(), OldSecretEndsAt: overlapEnd(e),
		Slowed: dispatch.Slowed(e, time.Now()), PausedUntil: e.Pace.Slowing.PausedUntil, SlowedUntil: dispatch.SlowedUntil(e),
	}
	viewCredentials(e, &view)
	if e.Rate.Count > 0 {
		view.Rate = e.Rate.String()
	}
	for _, wait := range e.RetrySchedule {
		view.RetrySchedule = append(view.RetrySchedule, spell(wait))
	}
	return view
}

func viewUnlessError(e *store.Endpoint, err error) (wire.Endpoint, error) {
	if err != nil {
		return wire.Endpoint{}, err
	}
	return viewEndpoint(e), nil
}

func viewCredentials(e *store.Endpoint, view *wire.Endpoint) {
	if o := e.OAuth2; o != nil {
		view.OAuth2 = &wire.OAuth2{
			TokenURL: o.TokenURL, ClientID: o.ClientID, Scopes: o.Scopes, Audience: o.Audience, Resource: o.Resource,
		}
	}
	if e.TLS != (store.TLS{}) {
		view.TLS = &wire.TLS{}
		view.TLS.ClientCertSHA256, view.TLS.ClientCertExpiresAt = describeCertificate(e.TLS.ClientCert)
		view.TLS.CASHA256, _ = describeCertificate(e.TLS.CA)
	}
}

func headerNames(e *store.Endpoint) []string {
	header, _ := wire.Headers(e.Headers).HTTP() // checkSendable reports a bad one.
	return slices.Sorted(maps.Keys(header))
}

func publicKey(e *store.Endpoint) string {
	sign, err := signer.New(e.Scheme, "", e.Secret)
	if err != nil {
		return ""
	}
	return sign.PublicKey()
}

func orNull(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
