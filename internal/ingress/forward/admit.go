package forward

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"strings"

	"github.com/postern/postern/internal/auth"
	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// admit finds the caller, who must have the right, and returns the proxy user's name. Here Host
// names the receiver, so a page that has pointed its own name at loopback is known only by what
// browsers add to every POST.
func (x *exchange) admit(right auth.Right) (user string, err error) {
	if x.Guard.Directory().Open() && auth.IsFromBrowser(x.r) {
		return "", wire.Problemf(wire.CallerRefused, "the request has Origin or Sec-Fetch-Site, "+
			"as one from a browser does; leave them out, or set POSTERN_TOKEN")
	}
	user, token := credentials(x.r.Header.Get("Proxy-Authorization"))
	var caller *auth.Caller
	x.identity, err = x.Guard.Identify(x.r, token)
	if err == nil {
		caller, err = x.Guard.Caller(x.r.Context(), x.identity)
	}
	if caller == nil && auth.IsCaptured(x.r.Context()) {
		return "", wire.AsProblem(err).WithStatus(http.StatusForbidden) // A client that knows no proxy cannot answer a 407.
	}
	if caller == nil {
		return "", x.challenge(err.Error() + "; a token goes in the proxy's password")
	}
	x.r = x.r.WithContext(auth.With(x.r.Context(), caller))
	x.SetCaller(caller)
	return strings.TrimSpace(user), cmp.Or(err, caller.May(right))
}

func credentials(authorization string) (user, token string) {
	scheme, encoded, _ := strings.Cut(authorization, " ")
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	if !strings.EqualFold(scheme, "Basic") || err != nil {
		return "", auth.Bearer(authorization)
	}
	user, token, _ = strings.Cut(string(decoded), ":")
	return user, token
}

// challenge answers 407, which some clients wait for before they name themselves.
func (x *exchange) challenge(detail string) error {
	x.w.Header().Set("Proxy-Authenticate", `Basic realm="postern", charset="UTF-8"`)
	return wire.Problemf(wire.Unauthorized, "%s", detail).WithStatus(http.StatusProxyAuthRequired)
}

// unsignedSender finds on whose behalf a tunnel or a fetch is made. what names which it is.
func (x *exchange) unsignedSender(user, what string) (proxy.Sender, error) {
	caller := auth.From(x.r.Context())
	e, err := readEnvelope(x.r.Header)
	sender := proxy.Sender{Org: cmp.Or(user, e.Org, caller.DefaultOrg(x.r.Context())), Account: e.Account, Caller: caller.Name()}
	switch {
	case err != nil:
		return sender, err
	case sender.Org == "":
		return sender, x.challenge("a " + what + " needs an organization; " +
			"give it as the proxy's user name, with any password, as in http://acme:x@127.0.0.1:8471")
	case x.Guard.IsCredential(x.r, sender.Org): // It would be written to the log.
		return sender, wire.Invalidf("the proxy's user name is the token; " +
			"give the organization as the name, and the token as the password")
	case e.Org != "" && e.Org != sender.Org:
		return sender, wire.BadField("Postern-Org", "differs from the proxy's user name; give one of them")
	case e.Secret+e.Key != "":
		return sender, wire.Invalidf("a tunnel cannot be signed; post to http://host/path, which leaves as HTTPS").
			In("Postern-Secret", "Postern-Key")
	}
	x.SetOwner(sender.Org, sender.Account)
	return sender, caller.MayActFor(policy.Tenant{Org: sender.Org, Account: sender.Account})
}

func errTokenWouldLeave() error {
	return wire.BadField("Authorization", "holds POSTERN_TOKEN or a caller's token, and would reach the receiver; "+
		"give the token only as the proxy's password")
}
