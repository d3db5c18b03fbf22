-- +goose Up
-- A source runs on the server that holds its lease. head counts what it has brought.
CREATE TABLE inbox_sources (
    name        TEXT PRIMARY KEY,
    holder      TEXT NOT NULL,
    lease_until BIGINT NOT NULL,
    head        BIGINT NOT NULL,
    bookmark    TEXT NOT NULL,
    status      TEXT NOT NULL
);

CREATE TABLE inbox_seen (
    source TEXT NOT NULL,
    item   TEXT NOT NULL,
    seq    BIGINT NOT NULL,
    PRIMARY KEY (source, item)
);
CREATE INDEX inbox_seen_by_age ON inbox_seen (source, seq);

CREATE TABLE inbox_threads (
    source     TEXT NOT NULL,
    thread     TEXT NOT NULL,
    latest     BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    autonomy   TEXT NOT NULL,
    allow_auto BIGINT NOT NULL,
    chat       TEXT NOT NULL,
    PRIMARY KEY (source, thread)
);
CREATE INDEX inbox_threads_by_time ON inbox_threads (updated_at);

-- Other people's text is kept inside JSON, because PostgreSQL's TEXT cannot hold a NUL.
CREATE TABLE inbox_messages (
    source      TEXT NOT NULL,
    seq         BIGINT NOT NULL,
    thread      TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    state       TEXT NOT NULL,
    delivery    TEXT NOT NULL,
    content     TEXT NOT NULL,
    PRIMARY KEY (source, seq)
);
CREATE INDEX inbox_messages_by_thread ON inbox_messages (source, thread, seq);
CREATE INDEX inbox_messages_by_state ON inbox_messages (source, state, seq);

CREATE TABLE inbox_replies (
    id         TEXT PRIMARY KEY,
    source     TEXT NOT NULL,
    thread     TEXT NOT NULL,
    digest     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    state      TEXT NOT NULL,
    progress   TEXT NOT NULL,
    content    TEXT NOT NULL
);
CREATE INDEX inbox_replies_by_thread ON inbox_replies (source, thread, created_at);
CREATE INDEX inbox_replies_by_state ON inbox_replies (source, state);
