-- +goose NO TRANSACTION
-- +goose Up
ALTER TABLE events ADD COLUMN IF NOT EXISTS ordering_key TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN IF NOT EXISTS endpoint_ids TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN IF NOT EXISTS happened_at BIGINT;

-- A line is one receiver's deliveries of one ordering key, and place is their order.
ALTER TABLE deliveries ADD COLUMN IF NOT EXISTS ordering_key TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE deliveries ADD COLUMN IF NOT EXISTS line BIGINT NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD COLUMN IF NOT EXISTS place BIGINT NOT NULL DEFAULT 0;
CREATE INDEX IF NOT EXISTS deliveries_by_line ON deliveries (line, place, seq) WHERE line <> 0 AND due_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS deliveries_held ON deliveries (endpoint_id, seq) WHERE parked = 3;

-- admit_at is set while deliveries are held for the endpoint's pace.
ALTER TABLE endpoints ADD COLUMN IF NOT EXISTS pace TEXT COLLATE "C" NOT NULL DEFAULT '';
ALTER TABLE endpoints ADD COLUMN IF NOT EXISTS admit_at BIGINT;
CREATE INDEX IF NOT EXISTS endpoints_by_admission ON endpoints (admit_at) WHERE admit_at IS NOT NULL;
