-- Migrations keep to what SQLite and PostgreSQL share: TEXT and BIGINT columns.
-- Times are Unix milliseconds, and 0 is "never".

-- +goose Up
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
);

-- A revoked token stays for a while, so that its holder is told so and is not
-- taken for someone guessing.
CREATE TABLE tokens (
    hash       TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    rights     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL DEFAULT 0,
    used_at    BIGINT NOT NULL DEFAULT 0
);
CREATE UNIQUE INDEX tokens_by_name ON tokens (name) WHERE revoked_at = 0;

CREATE TABLE counters (
    id         TEXT PRIMARY KEY,
    rule       TEXT NOT NULL,
    subject    TEXT NOT NULL,
    maximum    TEXT NOT NULL,
    charges    TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX counters_by_expiry ON counters (expires_at) WHERE expires_at > 0;

CREATE TABLE marks (
    caller     TEXT NOT NULL,
    name       TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (caller, name)
);
CREATE INDEX marks_by_expiry ON marks (expires_at);

-- What commands did, until the server has copied it to the audit log.
CREATE TABLE notes (
    id     TEXT PRIMARY KEY,
    event  TEXT NOT NULL,
    fields TEXT NOT NULL
);

-- Who is signed in to the console.
CREATE TABLE admin_sessions (
    hash       TEXT PRIMARY KEY,
    admin      TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
