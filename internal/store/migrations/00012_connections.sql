-- +goose Up
-- Each caller's own credential for an upstream.
CREATE TABLE connections (
    caller     TEXT NOT NULL,
    upstream   TEXT NOT NULL,
    id         TEXT NOT NULL, -- new with each sign-in, and kept by a refresh
    email      TEXT NOT NULL,
    sealed     TEXT NOT NULL,
    trouble    TEXT NOT NULL, -- why it failed when it was last used, if it did
    created_at BIGINT NOT NULL,
    changed_at BIGINT NOT NULL,
    used_at    BIGINT NOT NULL,
    PRIMARY KEY (caller, upstream)
);
CREATE INDEX connections_by_change ON connections (changed_at);

-- The OAuth client that Postern is at an upstream's issuer.
CREATE TABLE upstream_clients (
    upstream TEXT PRIMARY KEY,
    sealed   TEXT NOT NULL
);
