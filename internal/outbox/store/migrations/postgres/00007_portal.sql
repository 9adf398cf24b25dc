-- +goose Up
-- A row is a link until session_hash is set, and a session from then on. It outlasts its
-- end, so that the portal can still offer return_url.
CREATE TABLE portal_sessions (
    seq          BIGINT PRIMARY KEY,
    id           TEXT COLLATE "C" NOT NULL,
    org          TEXT COLLATE "C" NOT NULL,
    account      TEXT COLLATE "C" NOT NULL,
    caller       TEXT COLLATE "C" NOT NULL,
    profile      TEXT COLLATE "C" NOT NULL,
    read_only    BIGINT NOT NULL,
    ttl          BIGINT NOT NULL,
    return_url   TEXT COLLATE "C" NOT NULL,
    link_hash    TEXT COLLATE "C" NOT NULL,
    session_hash TEXT COLLATE "C" NOT NULL,
    ends_at      BIGINT NOT NULL
);
CREATE INDEX portal_sessions_by_org ON portal_sessions (org, account);
CREATE INDEX portal_sessions_by_account ON portal_sessions (account);

-- folded is the type in lower case.
CREATE TABLE catalogue (
    folded      TEXT COLLATE "C" PRIMARY KEY,
    type        TEXT COLLATE "C" NOT NULL,
    description TEXT COLLATE "C" NOT NULL,
    example     TEXT COLLATE "C" NOT NULL
);
