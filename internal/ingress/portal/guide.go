package portal

import (
	"cmp"
	"embed"
	"strings"
	"sync"
	"text/template"

	"github.com/postern/postern/internal/outbox"
	"github.com/postern/postern/internal/outbox/profile"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/signer"
)

//go:embed receivers
var receiverFiles embed.FS

// receivers are programs, which the page escapes as any other text.
var receivers = sync.OnceValue(func() *template.Template {
	return template.Must(template.ParseFS(receiverFiles, "receivers/*"))
})

var headerPrefixes = map[signer.Scheme]string{
	signer.Standard: "webhook-", signer.Ed25519: "webhook-", signer.Screenshare: "x-screenshare-",
	signer.Sent: "x-webhook-", signer.Stripe: "stripe-", signer.GitHub: "x-hub-",
}

func (p *portal) addGuideRoutes() {
	p.page("/event-types", (*visit).eventTypes)
	p.page("/receiver", (*visit).receiver)
	p.page("/limits", (*visit).limits)
}

type receiverPage struct {
	// Name is that of the endpoint, if the page is for one.
	Name   string
	Scheme signer.Scheme
	// Prefix starts the names of the scheme's headers, in lower case.
	Prefix string
	// TypeKey and DataKey are members of the envelope.
	TypeKey, DataKey string
	// Transformed and Bare are set where events come without that envelope.
	Transformed, Bare bool
	Node, Python      string
}

// receiver shows examples for an endpoint, or else for those that the session would add.
func (v *visit) receiver() (err error) {
	chosen, _ := profile.Named(v.Session.Profile)
	e := wire.Endpoint{Profile: v.Session.Profile, Scheme: chosen.Defaults.Scheme, HeaderPrefix: chosen.Defaults.HeaderPrefix}
	if id := v.Query.Get("endpoint_id"); id != "" {
		e, err = v.Outbox.Endpoint(v.Context(), outbox.Ref{ID: id, Org: v.Session.Org})
		if err != nil {
			return err
		}
	}
	page := receiverPage{
		Name: e.Name, Scheme: e.Scheme, Prefix: strings.ToLower(cmp.Or(e.HeaderPrefix, headerPrefixes[e.Scheme])),
		TypeKey: "type", DataKey: "data",
		Transformed: e.Transform != "", Bare: e.Profile == profile.Svix && e.Scheme != signer.Screenshare,
	}
	if e.Profile == profile.Sent && e.Scheme != signer.Screenshare {
		page.TypeKey, page.DataKey = "event", "value"
	}
	var node, python strings.Builder
	if err := cmp.Or(receivers().ExecuteTemplate(&node, "node.tmpl", page),
		receivers().ExecuteTemplate(&python, "python.tmpl", page)); err != nil {
		return err
	}
	page.Node, page.Python = node.String(), python.String()
	return v.Show("receiver", "Write a receiver", page)
}
