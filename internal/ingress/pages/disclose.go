package pages

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/postern/postern/internal/wire"
	"github.com/postern/postern/policy"
	"github.com/postern/postern/proxy"
)

// harmless are the codes whose details speak only of a customer's own input and receiver. The
// others may name a rule, an address, a setting or a server of the operator's. Even tls_failed may: if a
// customer points a name at a private range that the policy allows, its detail has that server's names.
var harmless = []proxy.Code{
	proxy.InvalidRequest, wire.Unauthorized, wire.NotFound, wire.TooLarge, wire.CallerRefused,
	wire.IDConflict, wire.WrongState, wire.RedeliveryLimit, wire.ChallengeFailed, proxy.RateLimited,
	policy.URLInvalid, policy.CredentialsInURL, policy.FragmentInURL,
	proxy.BadStatus, proxy.RedirectRefused, proxy.Timeout, proxy.ConnectionFailed, wire.TransformFailed,
	wire.FilterFailed,
}

const notAllowed = "Webhooks may not be sent to this host. Use a name that is reachable from the internet, " +
	"or ask support."

var advices = map[proxy.Code]string{
	policy.Forbidden:      "This is not allowed here. Ask support if you need it.",
	policy.SchemeNotHTTPS: "The URL must start with https://.",
	policy.IPLiteral:      "The URL must have a host name, not an IP address.",
	policy.PortNotAllowed: "Webhooks may not be sent to this port. Use 443, the usual one of HTTPS.",
	policy.ReservedName:   notAllowed,
	policy.OwnDomain:      notAllowed,
	policy.HostDenied:     notAllowed,
	policy.HostNotAllowed: notAllowed,
	policy.AddressDenied:  notAllowed,
	proxy.Revoked:         "Webhooks are suspended for this organization or account. Ask support.",

	proxy.DNSNotFound: "The host's name was not found. Check its spelling, and its DNS record.",
	proxy.DNSFailed:   "The host's name could not be looked up. If this lasts, check its name servers.",
	proxy.ConnectionFailed: "The receiver could not be reached, or hung up without an answer. " +
		"Check that it is running, and that no firewall is in the way.",
	proxy.TLSFailed: "No secure connection could be made. Check that the receiver's certificate is current, is for " +
		"this host and comes with its chain, and whether the receiver wants a client certificate.",
	proxy.Timeout:         "Check that no firewall is in the way. Let the receiver answer first, and do its work afterwards.",
	proxy.RedirectRefused: "Redirects are never followed. Change the endpoint's URL to the final one.",
	proxy.BadStatus: "The receiver must answer with a status from 200 to 299. Its response or its log should say " +
		"why it did not. After 401 or 403, check its secret; after 404, the URL's path.",
	wire.FilterFailed:    "Mend the endpoint's filter, then redeliver.",
	wire.TransformFailed: "Mend the endpoint's transform, then redeliver.",
	wire.OAuthFailed: "No OAuth2 token could be fetched. Check the token URL, the client's id and secret, " +
		"and the scopes.",

	proxy.Busy:        "Too much is being sent at the moment. Try again shortly.",
	proxy.Unavailable: "The fault is on the sending side, not yours. Try again shortly.",
}

// causeWords replace the API's, which name settings and calls that a customer does not have.
var causeWords = map[wire.Cause]string{
	wire.EndpointIsDisabled: "The endpoint is paused. Resume it first.",
	wire.RowUnreadable:      "What is stored of it cannot be read. Ask support.",
	wire.EndpointsFull: "This organization has as many endpoints as it may, counting those of your colleagues. " +
		"Pause or delete one, or ask the colleague who added it to.",
	wire.AccountEndpointsFull: "You have as many endpoints as one user may, counting those in your other organizations. " +
		"Pause or delete one of yours, here or there, or ask support.",
	wire.KeptEndpointsFull: "You have too many paused endpoints. Delete one first.",
	wire.BacklogFull:       "Too many deliveries are waiting. Try again once they have gone out.",
	wire.BodyTooLarge:      "That is more data than an event may have. Use a smaller sample.",
}

// advice says in plain words what to do about a code, if there is anything to say.
func advice(code proxy.Code) string { return advices[code] }

// disclose returns as much of an attempt as the site's visitors may see.
func (s *Site) disclose(a wire.Attempt) wire.Attempt {
	if !s.config.Customers {
		return a
	}
	return ForCustomers(a)
}

// ForCustomers returns an attempt without what it tells of the operator's policy and network.
func ForCustomers(a wire.Attempt) wire.Attempt {
	a.Rule, a.CNAMEs, a.Addresses = "", nil, nil
	a.Detail = detailForCustomers(a.Code, a.Detail)
	if wire.IsRefusal(a.Code) {
		a.Address = netip.Addr{}
	}
	return a
}

// detailForCustomers returns what may be shown of a detail, which may be nothing.
func detailForCustomers(code proxy.Code, detail string) string {
	switch {
	case slices.Contains(harmless, code):
		return detail
	case code == proxy.TLSFailed: // The names in a certificate, and the settings, are in parentheses at its end.
		words, _, _ := strings.Cut(detail, " (")
		return words
	case code == wire.OAuthFailed: // It may pass on the code and detail of the attempt that asked for the token.
		words := strings.TrimPrefix(detail, "oauth2.token_url: ")
		if inner, rest, found := strings.Cut(words, ": "); found && !strings.Contains(inner, " ") {
			words = cmp.Or(detailForCustomers(proxy.Code(inner), rest), advice(proxy.Code(inner)))
		}
		return words
	}
	return ""
}

func (s *Site) discloseProblem(problem *wire.Problem) *wire.Problem {
	if !s.config.Customers {
		return problem
	}
	shown := *problem
	shown.Check = nil
	if shown.Attempt != nil {
		shown.Attempt = new(s.disclose(*shown.Attempt))
	}
	if words, known := causeWords[shown.Cause]; known {
		shown.Detail = words
	} else if !slices.Contains(harmless, shown.Code) {
		shown.Detail = cmp.Or(detailForCustomers(shown.Code, shown.Detail), advice(shown.Code),
			"That did not work. Ask support if it happens again.")
	}
	return &shown
}
