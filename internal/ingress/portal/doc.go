// Package portal serves the pages on which an application's customers manage their own webhooks. They
// face the internet, and act through the same outbox as the API, as a caller who has one organization.
//
// Each replica holds a session to these bounds, and an organization to twice as much:
//
//   - 10 pages a second, after a burst of 200.
//   - One form a second, after a burst of 100. A form may have 64 KiB.
//   - 30 tests and challenges a minute. An organization runs only one at a time.
//
// An organization can have ten times POSTERN_ENDPOINT_QUOTA endpoints, counting the paused ones. The
// listener accepts 200 connections a second, and slows requests without a session beyond 50 a second.
//
// Neither a HEAD request nor a prefetch uses a link up. Where the portal may be framed, its cookie is
// Partitioned. Moving an endpoint to another host drops its headers, OAuth2 client and certificates, and
// a recovery reaches back only as far as the endpoint's last 7 filters.
package portal
