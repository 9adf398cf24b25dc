package portal

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/ratelimit"
)

const saved = "Your change is saved."

func (p *portal) addSettingsRoutes() {
	p.addForms(map[string]form{
		"edit":    {title: "Name, URL and events", values: basicValues, submit: (*visit).edit},
		"headers": {title: "Headers", submit: (*visit).setHeaders},
		"rate":    {title: "Rate", values: rateValues, submit: (*visit).setRate},
		"shape":   {title: shapeTitle, values: shapeValues, prepare: (*visit).chooseSample, submit: (*visit).setShape},
		"oauth2":  {title: "OAuth2", values: oauth2Values, submit: (*visit).setOAuth2},
		"tls":     {title: "Certificates", submit: (*visit).setTLS},
	})
}

// cleared is the null of a PATCH.
func cleared[T any]() wire.Optional[T] { return wire.Optional[T]{Given: true} }

// removing reports whether the form was sent by its Remove button.
func (v *visit) removing() bool { return v.Form.Get("do") == "remove" }

func (v *visit) change(change wire.EndpointChange) (wire.Endpoint, error) {
	return v.call.NoteChanges(v.Outbox.ChangeEndpoint(v.Context(), v.ref(), change))
}

func wouldCarryCredentials(err error) bool {
	return err != nil && wire.AsProblem(err).Cause == wire.CarriesCredentials
}

func (v *visit) save(page *endpointPage, options wire.EndpointOptions) error {
	_, err := v.change(wire.EndpointChange{EndpointOptions: options})
	return v.done(page, err, saved)
}

// forShownURL is a change that gives the endpoint credentials. It names the URL that the visitor saw, so that
// even a move in the moment between [visit.reconcile] and the write cannot bring them to another.
func forShownURL(page *endpointPage, options wire.EndpointOptions) wire.EndpointChange {
	return wire.EndpointChange{URL: wire.Some(page.URL), EndpointOptions: options}
}

func basicValues(e *endpointPage) url.Values {
	return url.Values{"name": {e.Name}, "url": {e.URL}, typesField: e.EventTypes, "channels": {strings.Join(e.Channels, ", ")}}
}

// ifChanged is left out of a change unless the form's field differs from what is stored.
func (v *visit) ifChanged(name, stored string) (field wire.Optional[string]) {
	if v.Form.Get(name) == stored {
		return field
	}
	return wire.Some(v.Form.Get(name))
}

func (v *visit) edit(page *endpointPage) error {
	notice, change := saved, wire.EndpointChange{Name: v.ifChanged("name", page.Name), URL: v.ifChanged("url", page.URL)}
	if v.Form.Get("event_types") != "" || digest(v.Form[typesField]...) != digest(page.EventTypes...) {
		change.EventTypes = v.chosenTypes()
	}
	if v.ifChanged("channels", strings.Join(page.Channels, ", ")).Given {
		change.Channels = v.List("channels")
		change.Channels.Given = true // An empty field clears them.
	}
	if err := page.checkNewTypes(change.EventTypes); err != nil {
		return err
	}
	_, err := v.change(change)
	if wouldCarryCredentials(err) {
		change.Headers, change.OAuth2, change.TLS = cleared[wire.Headers](), cleared[wire.OAuth2](), cleared[wire.TLS]()
		notice += " As the host is new, the endpoint's headers, OAuth2 client and certificates were removed."
		_, err = v.change(change)
	}
	return v.done(page, err, notice)
}

func (v *visit) setHeaders(page *endpointPage) error {
	if v.Form.Has("replaces") && v.Form.Get("replaces") != strings.Join(page.HeaderNames, ", ") {
		return conflictIn("headers")
	}
	if v.removing() {
		return v.save(page, wire.EndpointOptions{Headers: cleared[wire.Headers]()})
	}
	headers := wire.Headers{}
	for i, line := range strings.Split(v.Form.Get("headers"), "\n") {
		name, value, found := strings.Cut(line, ":")
		switch _, twice := headers[name]; {
		case strings.TrimSpace(line) == "":
		case !found:
			return wire.BadField("headers", `line %d has no colon; write it as "Name: value"`, i+1)
		case twice:
			return wire.BadField("headers", "%.64q is given twice", name)
		default:
			headers[name] = value
		}
	}
	if len(headers) == 0 {
		return wire.BadField("headers", `give at least one, as "Name: value"`)
	}
	_, err := v.change(forShownURL(page, wire.EndpointOptions{Headers: wire.Some(headers)}))
	return v.done(page, err, saved)
}

func rateValues(e *endpointPage) url.Values {
	count, per, _ := strings.Cut(e.Rate, "/")
	return url.Values{"rate": {count}, "per": {cmp.Or(per, "s")}}
}

// RateInWords is empty for an endpoint that has no rate.
func (page *endpointPage) RateInWords() string {
	var rate ratelimit.Rate
	if rate.UnmarshalText([]byte(page.Rate)) != nil {
		return ""
	}
	return inWords(rate)
}

func (v *visit) setRate(page *endpointPage) error {
	rate := v.Form.Get("rate")
	if rate != "" && !strings.Contains(rate, "/") {
		rate += "/" + v.Form.Get("per")
	}
	err := v.save(page, wire.EndpointOptions{Rate: wire.Some(rate)})
	if err != nil && slices.Contains(wire.AsProblem(err).Fields, "rate") {
		return wire.BadField("rate", "must be a whole number from 1 to a billion, in digits, or empty for no limit")
	}
	return err
}

func oauth2Values(e *endpointPage) url.Values {
	client := cmp.Or(e.OAuth2, &wire.OAuth2{})
	return url.Values{
		"oauth2.token_url": {client.TokenURL}, "oauth2.client_id": {client.ClientID},
		"oauth2.scopes": {strings.Join(client.Scopes, " ")}, "oauth2.audience": {client.Audience},
		"oauth2.resource": {client.Resource},
	}
}

func (v *visit) setOAuth2(page *endpointPage) error {
	if v.removing() {
		return v.save(page, wire.EndpointOptions{OAuth2: cleared[wire.OAuth2]()})
	}
	field := func(name string) string { return v.Form.Get("oauth2." + name) }
	change := forShownURL(page, wire.EndpointOptions{OAuth2: wire.Some(wire.OAuth2{
		TokenURL: field("token_url"), ClientID: field("client_id"), ClientSecret: field("client_secret"),
		Scopes: strings.Fields(field("scopes")), Audience: field("audience"), Resource: field("resource"),
	})})
	change.ShowsCertificate = v.Form.Get("do") == "show-certificate"
	_, err := v.change(change)
	if wouldCarryCredentials(err) {
		page.AsksToShowCertificate = true
		err = wire.BadField("oauth2.token_url", "is on another host, which would be shown your client certificate; "+
			"if you trust it, confirm below")
	}
	return v.done(page, err, saved)
}

// setTLS keeps what is stored for each field that is left empty.
func (v *visit) setTLS(page *endpointPage) error {
	if v.removing() {
		return v.save(page, wire.EndpointOptions{TLS: cleared[wire.TLS]()})
	}
	var tls wire.TLS
	if page.TLS != nil {
		tls = *page.TLS
	}
	tls.ClientCert, tls.ClientKey = v.Form.Get("tls.client_cert"), v.Form.Get("tls.client_key")
	tls.CA = v.Form.Get("tls.ca")
	if tls.ClientCert+tls.ClientKey+tls.CA == "" {
		return wire.BadField("tls.client_cert", "paste a certificate and its key, or an authority")
	}
	_, err := v.change(forShownURL(page, wire.EndpointOptions{TLS: wire.Some(tls)}))
	return v.done(page, err, saved)
}
