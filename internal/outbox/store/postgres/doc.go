// Package postgres is the engine for any number of replicas.
//
// The tables are in the schema postern_outbox. A new outbox takes the first schema of the role's search_path
// instead if that is empty and is not public, or if it has nowhere else to go. A later change of search_path
// loses nothing. All rights on the tables are revoked from anon, anonymous, authenticated and web_anon.
// SQL_ASCII and single-byte encodings work, but other clients then see some text garbled.
//
// Package pgpool holds the connections, at most one less than the CONNECTION LIMIT of the role or the database
// by default. For Postern's own work it overrides the role's timeouts and the planner's choices, turns
// synchronous_commit on, and ends a write that idles for 3 s, so that a paused replica frees its locks. Behind a
// pooler, each statement is planned anew and a read takes two round trips.
//
// Of several hosts, pgpool uses the one that takes writes, unless the URL has target_session_attrs. One that does
// not answer can cost connect_timeout twice. It reads schema and currentSchema in a URL as the search_path, and
// ignores options that only tune another client, such as connection_limit.
package postgres
