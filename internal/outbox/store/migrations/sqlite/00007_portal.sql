-- +goose Up
-- A row is a link until session_hash is set, and a session from then on. It outlasts its
-- end, so that the portal can still offer return_url.
CREATE TABLE portal_sessions (
    seq          INTEGER PRIMARY KEY,
    id           TEXT NOT NULL,
    org          TEXT NOT NULL,
    account      TEXT NOT NULL,
    caller       TEXT NOT NULL,
    profile      TEXT NOT NULL,
    read_only    INTEGER NOT NULL,
    ttl          INTEGER NOT NULL,
    return_url   TEXT NOT NULL,
    link_hash    TEXT NOT NULL,
    session_hash TEXT NOT NULL,
    ends_at      INTEGER NOT NULL
) STRICT;
CREATE INDEX portal_sessions_by_org ON portal_sessions (org, account);
CREATE INDEX portal_sessions_by_account ON portal_sessions (account);

-- folded is the type in lower case.
CREATE TABLE catalogue (
    folded      TEXT PRIMARY KEY,
    type        TEXT NOT NULL,
    description TEXT NOT NULL,
    example     TEXT NOT NULL
) STRICT;
