-- +goose Up
-- Finds the other accounts of a lane, however much a throttled one has waiting.
CREATE INDEX deliveries_by_lane_account ON deliveries (org, host, account, due_at)
    WHERE due_at IS NOT NULL AND host <> '';

-- Hashes of the organizations and hosts that are known to answer quickly.
CREATE TABLE quick_lanes (
    digest   INTEGER PRIMARY KEY,
    noted_at INTEGER NOT NULL
) STRICT;
