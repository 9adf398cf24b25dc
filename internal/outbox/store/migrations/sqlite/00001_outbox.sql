-- +goose Up
-- Times are Unix microseconds. A seq starts with its time, so it also orders
-- rows by age. SQLite ends every index with seq by itself.
--
-- An index with a condition that is always true serves only the queries that
-- repeat it, so that no planner picks it for another on too few statistics.

CREATE TABLE meta (
    name  TEXT PRIMARY KEY,
    value BLOB NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE endpoints (
    seq                  INTEGER PRIMARY KEY,
    id                   TEXT NOT NULL UNIQUE,
    org                  TEXT NOT NULL,
    account              TEXT NOT NULL,
    status               TEXT NOT NULL,
    disabled_reason      TEXT NOT NULL,
    version              INTEGER NOT NULL,
    consecutive_failures INTEGER NOT NULL,
    failing_since        INTEGER,
    last_attempt_at      INTEGER,
    last_success_at      INTEGER,
    created_at           INTEGER NOT NULL,
    sealed               BLOB NOT NULL
) STRICT;
CREATE INDEX endpoints_by_org ON endpoints (org, status);
CREATE INDEX endpoints_by_account ON endpoints (account, status);

CREATE TABLE events (
    seq        INTEGER PRIMARY KEY,
    org        TEXT NOT NULL,
    id         TEXT NOT NULL,
    scope      TEXT NOT NULL,
    type       TEXT NOT NULL,
    form       TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    body       BLOB NOT NULL,
    UNIQUE (org, id, scope)
) STRICT;
CREATE INDEX events_by_org ON events (org) WHERE org <> '';

CREATE TABLE event_types (
    org       TEXT NOT NULL,
    type      TEXT NOT NULL,
    first_seq INTEGER NOT NULL,
    last_seq  INTEGER NOT NULL,
    PRIMARY KEY (org, type)
) STRICT, WITHOUT ROWID;

CREATE TABLE deliveries (
    seq           INTEGER PRIMARY KEY,
    id            TEXT NOT NULL,
    event_seq     INTEGER NOT NULL,
    event_id      TEXT NOT NULL,
    event_type    TEXT NOT NULL,
    org           TEXT NOT NULL,
    account       TEXT NOT NULL,
    endpoint_id   TEXT NOT NULL,
    origin        TEXT NOT NULL,
    profile       TEXT NOT NULL,
    trace_parent  TEXT NOT NULL,
    created_at    INTEGER NOT NULL,
    host          TEXT NOT NULL,
    status        TEXT NOT NULL,
    due_at        INTEGER,
    prior_status  TEXT NOT NULL DEFAULT '',
    parked        INTEGER NOT NULL DEFAULT 0,
    step          INTEGER NOT NULL DEFAULT 0,
    attempt_count INTEGER NOT NULL DEFAULT 0,
    last_code     TEXT NOT NULL DEFAULT '',
    last_status   INTEGER NOT NULL DEFAULT 0,
    redeliveries  TEXT NOT NULL DEFAULT '',
    sealed        BLOB,
    attempts      TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX deliveries_by_lane ON deliveries (org, host, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_by_due ON deliveries (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_by_event ON deliveries (event_id, org);
CREATE INDEX deliveries_by_status ON deliveries (status);
CREATE INDEX deliveries_by_org ON deliveries (org, status) WHERE org <> '';
CREATE INDEX deliveries_by_account ON deliveries (account, status) WHERE account <> '';
CREATE INDEX deliveries_by_endpoint ON deliveries (endpoint_id, status) WHERE endpoint_id <> '';

CREATE TABLE backlogs (
    org     TEXT PRIMARY KEY,
    waiting INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE revocations (
    seq        INTEGER PRIMARY KEY,
    id         TEXT NOT NULL,
    org        TEXT NOT NULL,
    account    TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    lifted_seq INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX revocations_by_subject ON revocations (org, account, lifted_seq);

CREATE TABLE operations (
    bucket TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    PRIMARY KEY (bucket, seq)
) STRICT, WITHOUT ROWID;

CREATE TABLE notices (
    seq      INTEGER PRIMARY KEY,
    org      TEXT NOT NULL,
    event_id TEXT NOT NULL,
    due_at   INTEGER NOT NULL,
    tries    INTEGER NOT NULL,
    body     BLOB NOT NULL
) STRICT;
CREATE INDEX notices_by_due ON notices (due_at);
