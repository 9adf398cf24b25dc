-- +goose Up
ALTER TABLE deliveries ADD COLUMN cancelled_for TEXT NOT NULL DEFAULT '';
