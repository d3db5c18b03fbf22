-- +goose Up
-- Calls that wait for a person, and for a while what became of them.
CREATE TABLE holds (
    id            TEXT PRIMARY KEY,
    state         TEXT NOT NULL,
    call_key      TEXT NOT NULL,   -- empty once repeats no longer join it
    caller        TEXT NOT NULL,
    ref           TEXT NOT NULL,
    untold        BIGINT NOT NULL, -- 1 while the owner of ref has yet to learn of its end
    bytes         BIGINT NOT NULL,
    created_at    BIGINT NOT NULL,
    ended_at      BIGINT NOT NULL,
    due_at        BIGINT NOT NULL, -- when a server next has something to do with it
    details       TEXT NOT NULL,
    arguments     TEXT NOT NULL,   -- masked
    sealed_call   TEXT NOT NULL,
    sealed_result TEXT NOT NULL
);
CREATE UNIQUE INDEX holds_by_key ON holds (call_key) WHERE call_key <> '';
CREATE INDEX holds_joinable ON holds (caller) WHERE call_key <> '';
CREATE INDEX holds_by_end ON holds (ended_at, created_at, caller, state, bytes);
CREATE INDEX holds_by_due ON holds (due_at);
CREATE INDEX holds_by_ref ON holds (ref) WHERE ref <> '';
CREATE INDEX holds_untold ON holds (ended_at) WHERE untold = 1;
