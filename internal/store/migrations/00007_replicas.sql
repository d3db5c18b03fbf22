-- +goose Up
-- Work that one replica does at a time. A lock lapses unless its holder renews it.
CREATE TABLE locks (
    name       TEXT PRIMARY KEY,
    holder     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);

-- What certmagic keeps: the account, the certificates and the open challenges.
CREATE TABLE certificates (
    path        TEXT PRIMARY KEY,
    content     TEXT NOT NULL, -- base64
    modified_at BIGINT NOT NULL
);

-- The copy of each replica's audit log.
CREATE TABLE audit_chains (
    id         TEXT PRIMARY KEY,
    replica    TEXT NOT NULL,
    last_seq   BIGINT NOT NULL,
    head       TEXT NOT NULL,
    bytes      BIGINT NOT NULL,
    written_at BIGINT NOT NULL, -- of the last record
    seen_at    BIGINT NOT NULL  -- when the replica last showed that it runs
);

CREATE TABLE audit_records (
    chain      TEXT NOT NULL,
    seq        BIGINT NOT NULL,
    written_at BIGINT NOT NULL, -- in microseconds, as the line has it
    line       TEXT NOT NULL,
    PRIMARY KEY (chain, seq)
);
CREATE INDEX audit_records_by_time ON audit_records (written_at, chain, seq);
