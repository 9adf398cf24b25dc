-- +goose Up
ALTER TABLE deliveries ADD COLUMN cancelled_for TEXT COLLATE "C" NOT NULL DEFAULT '';
