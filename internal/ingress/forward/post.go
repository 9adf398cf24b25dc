package forward

import (
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/ingress"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

func (x *exchange) post() error {
	envelope, err := readEnvelope(x.r.Header)
	if err != nil {
		return err
	}
	x.SetOwner(envelope.Org, envelope.Account)
	envelope.DefaultID = wire.IdempotencyKeyOf(x.r.Header).ID()
	envelope.URL, envelope.ContentType, envelope.Headers = x.target(), x.r.Header.Get("Content-Type"), wire.Headers{}
	for _, name := range x.Headers {
		if values := endToEnd(x.r.Header, name); len(values) > 0 {
			envelope.Headers[name] = strings.Join(values, ", ")
		}
	}
	if x.Guard.IsCredential(x.r, auth.Bearer(envelope.Headers["Authorization"])) {
		return errTokenWouldLeave()
	}
	if encoding := x.r.Header.Get("Content-Encoding"); encoding != "" && envelope.Headers["Content-Encoding"] == "" &&
		!strings.EqualFold(encoding, "identity") {
		return wire.BadField("Content-Encoding", "would be dropped, and the receiver could not read the body; "+
			"send it plain, or list the header in POSTERN_PROXY_HEADERS")
	}

	body, release, err := x.Intake.ReadFor(x.Line.Org, x.r, x.Composer.MaxBody)
	if err != nil {
		return err
	}
	defer release()
	request, err := x.Composer.Address(x.r.Context(), &envelope, "body", body)
	if err != nil {
		return inHeaderTerms(err)
	}
	request.Spellings = ingress.Spellings(x.r)
	request.Labels = auth.From(x.r.Context()).Labels("proxy", ingress.TraceParent(x.r))
	rest := &overflow{share: x.Intake.Share(x.r.Context(), request.Org), limit: x.Composer.MaxBody - proxy.MaxResponseBytes}
	defer rest.release()
	request.Overflow = rest
	nameDropped(x.w.Header(), "Postern-Dropped-Headers", x.r.Header, func(name string) bool {
		_, passed := envelope.Headers[name]
		return !passed && name != "Content-Type" && !isOwn(name)
	})
	return x.relay(new(x.Pipeline.Send(x.r.Context(), request)), rest)
}

// givenURL is spelt as the caller wrote it. A mesh that routes by Host sends only a path in the request line.
func (x *exchange) givenURL() string {
	if strings.HasPrefix(x.r.RequestURI, "/") {
		return "http://" + x.r.Host + x.r.RequestURI
	}
	return x.r.RequestURI
}

// target returns the URL to send a webhook to.
func (x *exchange) target() string {
	given := x.givenURL()
	scheme, rest, _ := strings.Cut(given, "://")
	if !strings.EqualFold(scheme, "http") {
		return given
	}
	if rules := x.Pipeline.Policy(); len(rules.Rules().DevOrigins) > 0 {
		if target, _ := rules.CheckURL(given, policy.Tenant{}); target.Dev {
			return given
		}
	}
	end := strings.IndexAny(rest+"/", "/?#")
	// Some clients spell out the default port, which for HTTPS is another.
	return "https://" + strings.TrimSuffix(rest[:end], ":80") + rest[end:]
}
