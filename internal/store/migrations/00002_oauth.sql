-- +goose Up
CREATE TABLE clients (
    id          TEXT PRIMARY KEY,
    origin      TEXT NOT NULL,
    name        TEXT NOT NULL,
    secret_hash TEXT NOT NULL,
    metadata    TEXT NOT NULL,
    rights      TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    used_at     BIGINT NOT NULL DEFAULT 0,
    expires_at  BIGINT NOT NULL
);
CREATE INDEX clients_unused ON clients (created_at) WHERE origin = 'registered' AND used_at = 0;
CREATE INDEX clients_created ON clients (id) WHERE origin = 'created';
CREATE INDEX clients_by_expiry ON clients (expires_at) WHERE expires_at > 0;

-- client_id is no foreign key: a client known by its metadata document has no row.
CREATE TABLE grants (
    id           TEXT PRIMARY KEY,
    stage        TEXT NOT NULL,
    client_id    TEXT NOT NULL,
    client_name  TEXT NOT NULL,
    caller       TEXT NOT NULL,
    issuer       TEXT NOT NULL,
    subject      TEXT NOT NULL,
    email        TEXT NOT NULL,
    rights       TEXT NOT NULL,
    resource     TEXT NOT NULL,
    redirect_uri TEXT NOT NULL,
    challenge    TEXT NOT NULL,
    code_hash    TEXT NOT NULL,
    created_at   BIGINT NOT NULL,
    used_at      BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL
);
CREATE UNIQUE INDEX grants_by_code ON grants (code_hash) WHERE code_hash <> '';
CREATE INDEX grants_by_client ON grants (client_id, caller, used_at);
CREATE INDEX grants_by_expiry ON grants (expires_at);

CREATE TABLE refresh_tokens (
    hash       TEXT PRIMARY KEY,
    grant_id   TEXT NOT NULL REFERENCES grants (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    used_at    BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX refresh_tokens_by_grant ON refresh_tokens (grant_id, created_at);

CREATE TABLE signing_keys (
    id          TEXT PRIMARY KEY,
    private_key TEXT NOT NULL,
    created_at  BIGINT NOT NULL,
    expires_at  BIGINT NOT NULL
);
CREATE UNIQUE INDEX signing_keys_current ON signing_keys (expires_at) WHERE expires_at = 0;

-- The client assertions that have been used, until they expire.
CREATE TABLE assertions (
    hash       TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
CREATE INDEX assertions_by_expiry ON assertions (expires_at);
