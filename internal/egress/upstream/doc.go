// Package upstream connects through the operator's HTTP proxy, for a fixed
// egress address. The proxy is only ever told a checked address, never a name.
//
// Every webhook, fetch and tunnel goes through it, except to a development origin.
//
// A failed connection counts against the receiver only if the proxy blames it, as with a 502 or a 504, or
// shows that it is itself well. Otherwise the attempt is unavailable. blame.go has the exact rules. So
// behind a proxy that only ever says 503, deliveries to a dead receiver wait until a new connection to
// another receiver succeeds.
package upstream
