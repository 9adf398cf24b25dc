// Package console serves the pages under /ui. They are rendered on the server,
// have no script, and act through the same outbox as the API.
//
// A session is a signed cookie, which is HttpOnly, SameSite=Strict and, over TLS, Secure, and does not open
// the API. It lasts 12 hours, and ends sooner if its JWT expires, or its token or caller is revoked or no
// longer an administrator's.
//
// Sign-outs are kept in the database. With none, only this process knows of one, until it restarts. While
// the database is down, a replica admits new sign-ins and the sessions that it last knew as live.
//
// The overview probes nothing. An outage of DNS or of POSTERN_AUTHZ_URL shows only once an attempt meets
// it, and for up to a minute after the last.
package console
