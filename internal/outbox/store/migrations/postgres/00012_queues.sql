-- +goose NO TRANSACTION
-- +goose Up
-- A queue is the waiting deliveries of one endpoint, or an account's direct deliveries to one host. The index has
-- no seq, so that the entries of one commit share a key: each claim must pass the dead ones until the next vacuum.
CREATE INDEX IF NOT EXISTS deliveries_by_queue ON deliveries
    (org, host, account, (CASE WHEN origin = 'direct' THEN '' ELSE endpoint_id END), due_at) WHERE due_at IS NOT NULL;
DROP INDEX IF EXISTS deliveries_by_lane;
DROP INDEX IF EXISTS deliveries_by_lane_account;

-- Deliveries wait for their endpoint's pace in its queue, and have no states of their own for that. The
-- column goes first: without it, a replica that has not been replaced yet can put none into those states.
ALTER TABLE endpoints DROP COLUMN IF EXISTS admit_at;
UPDATE deliveries SET parked = 0, due_at = created_at WHERE parked = 3;
UPDATE deliveries SET parked = 0 WHERE parked = 4 AND due_at IS NOT NULL;
DROP INDEX IF EXISTS deliveries_held;
