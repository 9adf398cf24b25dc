// Package forward is the forward proxy: a plain POST leaves as signed HTTPS and,
// where the operator allows it, other requests leave unsigned and CONNECT opens a checked tunnel.
//
// Without a token or callers, it refuses a request with an Origin or Sec-Fetch-Site header, which may come from
// a page in a browser. Each request inside a CONNECT to port 80 counts as a plain one, with the password and the
// Postern- headers of the CONNECT.
//
// Either side of a tunnel may close its sending half, and the other direction goes on. TCP's keep-alives find the
// dead peer of an idle tunnel in about 150 s.
package forward
