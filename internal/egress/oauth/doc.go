// Package oauth gets OAuth2 tokens by the client credentials grant (RFC 6749, section 4.4). It has
// no way out of its own: each fetch is an attempt of the pipeline.
//
// The client's secret is offered as Basic credentials, with and then without URL encoding, and last in
// the form. A token that needs a proof, such as DPoP, cannot be used.
//
// Replicas share a token until it expires, for a day at most, or for 10 minutes if it states no lifetime.
// Enabling the endpoint, or saving a new url or oauth2, drops it. If the receiver answers 401 or 403 to a
// token that was not new, another is fetched and the request is repeated, which does not count as a retry.
package oauth
