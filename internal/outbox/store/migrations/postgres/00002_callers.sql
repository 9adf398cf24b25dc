-- +goose Up

-- Who published the event. Each attempt of its deliveries obeys that caller's lists.
ALTER TABLE events ADD COLUMN caller TEXT COLLATE "C" NOT NULL DEFAULT '';
