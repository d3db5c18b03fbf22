-- +goose Up
-- Messages that an adapter has passed on, so that a repeat is not passed on again.
CREATE TABLE sends (
    id         TEXT PRIMARY KEY,
    record     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sends_by_expiry ON sends (expires_at);
