-- +goose Up
-- The MCP tasks that apps have made, each with the sealed terms of the call that made it.
CREATE TABLE tasks (
    id         TEXT PRIMARY KEY, -- a hash of the id that its client knows
    caller     TEXT NOT NULL,
    upstream   TEXT NOT NULL,
    number     BIGINT NOT NULL,  -- counts up for each caller
    size       BIGINT NOT NULL,  -- of sealed
    sealed     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX tasks_by_caller ON tasks (caller, number);
CREATE INDEX tasks_by_expiry ON tasks (expires_at);

-- The resources that a 2025 client has subscribed to, so that a restart of Postern loses none.
CREATE TABLE subscriptions (
    id         TEXT PRIMARY KEY, -- a hash of the next three
    session    TEXT NOT NULL,
    upstream   TEXT NOT NULL,
    uri        TEXT NOT NULL,    -- as JSON
    caller     TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX subscriptions_by_session ON subscriptions (session);
CREATE INDEX subscriptions_by_caller ON subscriptions (caller, created_at);
