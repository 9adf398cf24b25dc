// Package capture takes what "postern confine --capture" redirects: the HTTPS, HTTP and DNS of programs that
// know no proxy. It answers DNS itself, and hands the rest to the forward proxy.
//
// It listens on one port of both 127.0.0.1 and ::1, for TCP and UDP, whether or not the forward proxy has
// a listener. A TLS hello must have a name, and come within 5 s. A name gets an answer only if the policy
// allows all of its addresses. That query has no audit line, but the connection that follows has one.
//
// # Search domains
//
// These are the ones in Postern's /etc/resolv.conf at its start, except any under which anyone can have a
// name, such as com. A single label under one counts as a name of the local network.
//
// Clients also try every other name with the search domains after it. Such a query is passed on only if the
// name itself would be, so pastebin.com.corp.internal is refused along with pastebin.com. A longer local
// name, such as db.eu.corp.internal, looks the same, and so must be in direct_hosts.
//
// In a pod, pastebin.com.svc.cluster.local could be a Service, so the cluster's name server sees that query,
// though it asks no other. A name there that cannot be a Service or a pod is refused with no audit line.
package capture
