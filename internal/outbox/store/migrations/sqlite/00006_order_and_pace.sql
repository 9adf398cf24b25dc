-- +goose Up
ALTER TABLE events ADD COLUMN ordering_key TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN endpoint_ids TEXT NOT NULL DEFAULT '';
ALTER TABLE events ADD COLUMN happened_at INTEGER;

-- A line is one receiver's deliveries of one ordering key, and place is their order.
ALTER TABLE deliveries ADD COLUMN ordering_key TEXT NOT NULL DEFAULT '';
ALTER TABLE deliveries ADD COLUMN line INTEGER NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD COLUMN place INTEGER NOT NULL DEFAULT 0;
CREATE INDEX deliveries_by_line ON deliveries (line, place) WHERE line <> 0 AND due_at IS NOT NULL;
CREATE INDEX deliveries_held ON deliveries (endpoint_id) WHERE parked = 3;

-- admit_at is set while deliveries are held for the endpoint's pace.
ALTER TABLE endpoints ADD COLUMN pace TEXT NOT NULL DEFAULT '';
ALTER TABLE endpoints ADD COLUMN admit_at INTEGER;
CREATE INDEX endpoints_by_admission ON endpoints (admit_at) WHERE admit_at IS NOT NULL;
