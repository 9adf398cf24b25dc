-- +goose NO TRANSACTION
-- +goose Up
-- What each event adds to its organization's holdings. Those already stored add nothing.
ALTER TABLE events ADD COLUMN IF NOT EXISTS weight BIGINT NOT NULL DEFAULT 0;
ALTER TABLE events ADD COLUMN IF NOT EXISTS unmatched BIGINT NOT NULL DEFAULT 0;

CREATE TABLE IF NOT EXISTS holdings (
    org       TEXT COLLATE "C" PRIMARY KEY,
    weight    BIGINT NOT NULL,
    unmatched BIGINT NOT NULL
);

CREATE INDEX IF NOT EXISTS deliveries_by_tenant ON deliveries (org, account, status, seq) WHERE length(account) > 0;

-- With these, neither expiry nor an erasure scans a table while others wait to write.
CREATE INDEX IF NOT EXISTS operations_by_age ON operations (seq) WHERE seq <> 0;
CREATE INDEX IF NOT EXISTS revocations_by_lifting ON revocations (lifted_seq) WHERE lifted_seq <> 0;
CREATE INDEX IF NOT EXISTS event_types_by_age ON event_types (last_seq) WHERE last_seq <> 0;
CREATE INDEX IF NOT EXISTS notices_by_org ON notices (org, event_id);
