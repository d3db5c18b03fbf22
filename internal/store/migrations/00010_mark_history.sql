-- +goose Up
-- Since when a caller has had the mark, and the calls that set it, as JSON.
ALTER TABLE marks ADD COLUMN history TEXT NOT NULL DEFAULT '{}';
