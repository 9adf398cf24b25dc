// Package pool keeps connections to receivers, by checked address.
//
// http.Transport cannot: it pools by name, so a warm connection would skip the
// address check. A connection serves one attempt at a time, even over HTTP/2,
// so that an attempt may always end by closing its socket.
//
// If an address fails or is silent for 250 ms, the next is dialled, alternating between IPv4 and IPv6.
// A receiver may renegotiate TLS 1.2 once on a connection, but cannot ask for a certificate after a
// TLS 1.3 handshake. If it did not list the issuer of the client's certificate and then refuses the
// handshake, the attempt connects once more without the certificate.
//
// A connection is reused if its address is in the new DNS answer. A process keeps up to 32 idle ones for
// each slot, or 128 if that is more, for 55 s or until an attempt to their host times out.
//
// An attempt repeats its request once on a new connection if a reused one fails before the answer begins.
// It also repeats a request that an HTTP/2 receiver says it has not processed (REFUSED_STREAM or GOAWAY),
// and falls back to HTTP/1.1 if that happens twice or the receiver asks for it. All repeats share the
// attempt's one timeout.
package pool
