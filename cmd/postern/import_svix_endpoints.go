package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/postern/postern/internal/ingress/svix"
	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/wire"
)

func optional[T any](value *T) wire.Optional[T] { return wire.Optional[T]{Given: true, Value: value} }

// optionalList keeps an empty list apart from none: the one matches nothing and is refused, the other matches all.
func optionalList(list []string) wire.Optional[[]string] {
	if list == nil {
		return optional[[]string](nil)
	}
	slices.Sort(list)
	return wire.Some(list)
}

// settingsOf is the same for two endpoints that need no update.
func settingsOf(e svix.Endpoint, appRate *int) svix.EndpointIn {
	metadata := wire.Metadata{}
	maps.Copy(metadata, e.Metadata)
	if e.EventTypes == nil {
		e.EventTypes = e.FilterTypes
	}
	return svix.EndpointIn{
		URL: wire.Some(e.URL), UID: optional(e.UID), Description: wire.Some(e.Description), Disabled: wire.Some(e.Disabled),
		Channels: optionalList(e.Channels), EventTypes: optionalList(e.EventTypes), Metadata: wire.Some(metadata),
		ThrottleRate: optional(cmp.Or(e.ThrottleRate, e.RateLimit, appRate)),
	}
}

// credentialsOf reads an endpoint's secret and headers from either server.
func credentialsOf(ctx context.Context, c *client, path string) (secret svix.Secret, headers svix.Headers, err error) {
	secret, err = ask[svix.Secret](ctx, c, http.MethodGet, path+"/secret", nil)
	if err == nil {
		headers, err = ask[svix.Headers](ctx, c, http.MethodGet, path+"/headers", nil)
	}
	return secret, headers, err
}

// isTransformed reports whether Svix rewrites or drops what an endpoint gets. Only the hosted service has the route.
func (m *migration) isTransformed(ctx context.Context, path string) (bool, error) {
	transformation, err := ask[struct {
		Code    string
		Enabled bool
	}](ctx, m.source, http.MethodGet, path+"/transformation", nil)
	if _, rejected := errors.AsType[rejection](err); rejected {
		return false, nil
	}
	return transformation.Enabled && transformation.Code != "", err
}

func (m *migration) copyEndpoint(ctx context.Context, app sourceApp, org string, e svix.Endpoint) (outcome, error) {
	path, name := "/api/v1/app/"+escaped(app.ID)+"/endpoint/"+escaped(e.ID), app.name()
	secret, headers, err := credentialsOf(ctx, m.source, path)
	if err != nil {
		return unchanged, err
	}
	transformed, err := m.isTransformed(ctx, path)
	if err != nil {
		return unchanged, err
	}
	there, err := ask[svix.Endpoint](ctx, m.target, http.MethodGet, path, nil)
	isNew := isMissing(err)
	if err != nil && !isNew {
		return unchanged, err
	}
	if transformed {
		m.note(name, e.ID, "its transformation stays behind, so it first comes disabled; give it a transform, and enable it")
		e.Disabled = e.Disabled || isNew || there.Disabled
	}
	settings := settingsOf(e, cmp.Or(app.ThrottleRate, app.RateLimit))
	native, err := settings.Native(org)
	native.Imported, native.Alias, native.Secret, native.Headers = true, e.ID, secret.Key, wire.Some(headers.Headers)
	if err := cmp.Or(err, outbox.CheckEndpoint(native)); err != nil {
		return unchanged, err
	}
	verdict, err := ask[wire.Verdict](ctx, m.target, http.MethodPost, "/v1/check", struct {
		URL string `json:"url"`
		Org string `json:"org"`
	}{e.URL, org})
	switch {
	case err != nil:
		return unchanged, err
	case wire.IsRefusal(verdict.Code):
		return unchanged, rejection{detail: fmt.Sprintf("%s, by the rule %s: %s", verdict.Code, verdict.Rule, verdict.Detail)}
	case !verdict.Allowed:
		m.note(name, e.ID, "it comes over, but cannot be reached now: %s", verdict.Detail)
	}

	result, hidden := created, headers.Sensitive
	if isNew {
		err = m.write(ctx, http.MethodPost, "/v1/endpoints", native)
	} else {
		result, hidden, err = m.updateEndpoint(ctx, path, there, settings, secret, headers)
	}
	if err == nil && len(hidden) > 0 {
		m.note(name, e.ID, "Svix does not show the value of its header %s; set that again", strings.Join(hidden, ", "))
	}
	return result, err
}

func hostOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return strings.ToLower(parsed.Hostname())
}

// updateEndpoint returns the headers that the source hides and the target still lacks. A header may have been set there by
// hand, so none is removed unless the endpoint moves to another host.
func (m *migration) updateEndpoint(
	ctx context.Context, path string, there svix.Endpoint, settings svix.EndpointIn, secret svix.Secret, headers svix.Headers,
) (_ outcome, hidden []string, err error) {
	oldSecret, oldHeaders, err := credentialsOf(ctx, m.target, path)
	result, differs := unchanged, !sameJSON(settingsOf(there, nil), settings)
	update := func(needed bool, method, path string, in any) {
		if needed && err == nil {
			result, err = updated, m.write(ctx, method, path, in)
		}
	}
	if hostOf(there.URL) != hostOf(*settings.URL.Value) {
		settings.Headers, oldHeaders = wire.Some(wire.Headers{}), svix.Headers{}
	}
	isHidden := func(name string) bool {
		return slices.ContainsFunc(oldHeaders.Sensitive, func(other string) bool { return strings.EqualFold(name, other) })
	}
	patch, headersDiffer := svix.HeadersPatch{Headers: map[string]*string{}}, false
	for name, value := range headers.Headers {
		if oldHeaders.Headers[name] != value {
			patch.Headers[name] = &value
			headersDiffer = headersDiffer || !isHidden(name)
		}
	}
	update(differs, http.MethodPut, path, settings)
	update(headersDiffer, http.MethodPatch, path+"/headers", patch)
	// Postern hides more headers than Svix. Those cannot be compared, so they are set each time, and count as no change.
	if !headersDiffer && len(patch.Headers) > 0 && err == nil {
		err = m.write(ctx, http.MethodPatch, path+"/headers", patch)
	}
	update(oldSecret.Key != secret.Key, http.MethodPost, path+"/secret/rotate", secret)
	return result, slices.DeleteFunc(headers.Sensitive, isHidden), err
}
