-- +goose Up
-- Those whom an identity provider has vouched for, as it last described them.
CREATE TABLE people (
    id            TEXT PRIMARY KEY,
    email         TEXT NOT NULL,
    group_names   TEXT NOT NULL,
    first_seen_at BIGINT NOT NULL,
    last_seen_at  BIGINT NOT NULL,
    sealed_token  TEXT NOT NULL DEFAULT '', -- with which to ask the provider about them again
    check_at      BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX people_by_email ON people (email);
CREATE INDEX people_by_last_seen ON people (last_seen_at);
CREATE INDEX people_to_check ON people (check_at) WHERE sealed_token <> '';

CREATE TABLE blocks (
    who        TEXT PRIMARY KEY, -- a person's id, or email:ADDRESS
    created_at BIGINT NOT NULL
);

ALTER TABLE grants ADD COLUMN address TEXT NOT NULL DEFAULT '';
CREATE INDEX grants_by_person ON grants (caller) WHERE issuer <> '';
