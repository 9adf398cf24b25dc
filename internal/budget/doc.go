// Package budget shares out a bounded resource between callers and their organizations.
//
// A [Budget] protects against one flood: three organizations that flood at once leave a 64th of it, and a few
// more leave nothing. Postern has these:
//
//   - 32 MiB for requests above 8 KiB that are being handled. A batch counts against the organization of its
//     first event. Requests that have not named one yet are read in turn, 8 MiB at a time, so a caller that
//     stalls in the middle of a body can hold those up.
//   - 32 MiB for sends that wait for a slot, each counted as its body plus 24 KiB.
//   - 16 MiB for stored deliveries that wait for a slot, each counted as its body plus 4 KiB. The rest stay on disk.
//   - 2,000 DNS queries, two for each attempt. Beyond its share an attempt is unavailable, and not busy.
//   - POSTERN_PROXY_MAX_TUNNELS tunnels and fetches.
package budget
