-- +goose Up
-- Times are Unix microseconds. A seq starts with its time, so it also orders
-- rows by age. Text sorts by its bytes, whatever the database's locale.
--
-- An index with a condition that is always true serves only the queries that
-- repeat it, so that no planner picks it for another on too few statistics.

CREATE TABLE meta (
    name  TEXT COLLATE "C" PRIMARY KEY,
    value BYTEA NOT NULL
);

CREATE TABLE endpoints (
    seq                  BIGINT PRIMARY KEY,
    id                   TEXT COLLATE "C" NOT NULL UNIQUE,
    org                  TEXT COLLATE "C" NOT NULL,
    account              TEXT COLLATE "C" NOT NULL,
    status               TEXT COLLATE "C" NOT NULL,
    disabled_reason      TEXT COLLATE "C" NOT NULL,
    version              BIGINT NOT NULL,
    consecutive_failures BIGINT NOT NULL,
    failing_since        BIGINT,
    last_attempt_at      BIGINT,
    last_success_at      BIGINT,
    created_at           BIGINT NOT NULL,
    sealed               BYTEA NOT NULL
);
CREATE INDEX endpoints_by_org ON endpoints (org, status);
CREATE INDEX endpoints_by_account ON endpoints (account, status);

CREATE TABLE events (
    seq        BIGINT PRIMARY KEY,
    org        TEXT COLLATE "C" NOT NULL,
    id         TEXT COLLATE "C" NOT NULL,
    scope      TEXT COLLATE "C" NOT NULL,
    type       TEXT COLLATE "C" NOT NULL,
    form       TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    body       BYTEA NOT NULL,
    UNIQUE (org, id, scope)
);
CREATE INDEX events_by_org ON events (org, seq) WHERE org <> '';

CREATE TABLE event_types (
    org       TEXT COLLATE "C" NOT NULL,
    type      TEXT COLLATE "C" NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq  BIGINT NOT NULL,
    PRIMARY KEY (org, type)
);

CREATE TABLE deliveries (
    seq           BIGINT PRIMARY KEY,
    id            TEXT COLLATE "C" NOT NULL,
    event_seq     BIGINT NOT NULL,
    event_id      TEXT COLLATE "C" NOT NULL,
    event_type    TEXT COLLATE "C" NOT NULL,
    org           TEXT COLLATE "C" NOT NULL,
    account       TEXT COLLATE "C" NOT NULL,
    endpoint_id   TEXT COLLATE "C" NOT NULL,
    origin        TEXT COLLATE "C" NOT NULL,
    profile       TEXT COLLATE "C" NOT NULL,
    trace_parent  TEXT COLLATE "C" NOT NULL,
    created_at    BIGINT NOT NULL,
    host          TEXT COLLATE "C" NOT NULL,
    status        TEXT COLLATE "C" NOT NULL,
    due_at        BIGINT,
    prior_status  TEXT COLLATE "C" NOT NULL DEFAULT '',
    parked        BIGINT NOT NULL DEFAULT 0,
    step          BIGINT NOT NULL DEFAULT 0,
    attempt_count BIGINT NOT NULL DEFAULT 0,
    last_code     TEXT COLLATE "C" NOT NULL DEFAULT '',
    last_status   BIGINT NOT NULL DEFAULT 0,
    redeliveries  TEXT COLLATE "C" NOT NULL DEFAULT '',
    sealed        BYTEA,
    attempts      TEXT COLLATE "C" NOT NULL DEFAULT '',
    -- No index has these two, so that a claim rewrites none.
    claim         BIGINT NOT NULL DEFAULT 0,
    lease_until   BIGINT NOT NULL DEFAULT 0
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.02);
CREATE INDEX deliveries_by_lane ON deliveries (org, host, due_at) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_by_due ON deliveries (due_at, seq) WHERE due_at IS NOT NULL;
CREATE INDEX deliveries_by_event ON deliveries (event_id, org);
CREATE INDEX deliveries_by_status ON deliveries (status, seq);
CREATE INDEX deliveries_by_org ON deliveries (org, status, seq) WHERE org <> '';
CREATE INDEX deliveries_by_account ON deliveries (account, status, seq) WHERE account <> '';
CREATE INDEX deliveries_by_endpoint ON deliveries (endpoint_id, status, seq) WHERE endpoint_id <> '';

CREATE TABLE backlogs (
    org     TEXT COLLATE "C" PRIMARY KEY,
    waiting BIGINT NOT NULL
);

CREATE TABLE revocations (
    seq        BIGINT PRIMARY KEY,
    id         TEXT COLLATE "C" NOT NULL,
    org        TEXT COLLATE "C" NOT NULL,
    account    TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    lifted_seq BIGINT NOT NULL
);
CREATE UNIQUE INDEX revocations_by_subject ON revocations (org, account, lifted_seq);

CREATE TABLE operations (
    bucket TEXT COLLATE "C" NOT NULL,
    seq    BIGINT NOT NULL,
    PRIMARY KEY (bucket, seq)
);

CREATE TABLE notices (
    seq      BIGINT PRIMARY KEY,
    org      TEXT COLLATE "C" NOT NULL,
    event_id TEXT COLLATE "C" NOT NULL,
    due_at   BIGINT NOT NULL,
    tries    BIGINT NOT NULL,
    body     BYTEA NOT NULL
);
CREATE INDEX notices_by_due ON notices (due_at);

-- Each replica that starts takes a number, which sets its seqs apart.
CREATE SEQUENCE replicas;
