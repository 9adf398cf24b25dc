package dispatch

import (
	"time"

	"github.com/postern/postern/internal/egress"
	"github.com/postern/postern/internal/outbox/store"
	"github.com/postern/postern/proxy"
)

// RequestTo returns a request to an endpoint as it is now, without id or body.
func RequestTo(e *store.Endpoint, now time.Time) (proxy.Request, error) {
	secrets := []string{e.Secret}
	for _, old := range e.OldSecrets {
		if now.Before(old.Until) {
			secrets = append(secrets, old.Secret)
		}
	}
	const noKeys egress.Keys = "" // An endpoint holds its secrets.
	request, err := noKeys.Request(egress.Receiver{
		Sender: e.Sender(), URL: e.URL, Headers: e.Headers, Timeout: e.Timeout,
		Scheme: e.Scheme, HeaderPrefix: e.HeaderPrefix, Secrets: secrets,
	})
	request.TLS = proxy.TLS(e.TLS)
	return request, err
}

// directRequest is [RequestTo] for a delivery that has a URL of its own.
func directRequest(keys egress.Keys, d *store.Delivery) (proxy.Request, error) {
	to := d.Destination
	return keys.Request(egress.Receiver{
		Sender: d.Sender, URL: to.URL, ContentType: to.ContentType, Headers: to.Headers,
		Scheme: to.Scheme, HeaderPrefix: to.HeaderPrefix, Secrets: []string{to.Secret}, Key: to.Key,
	})
}
