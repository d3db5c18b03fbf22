-- +goose Up
CREATE TABLE pins (
    upstream TEXT NOT NULL,
    tool     TEXT NOT NULL,
    accepted TEXT NOT NULL, -- the definition; empty if none ever was
    seen     TEXT NOT NULL, -- the definition listed last; empty if the tool has gone
    PRIMARY KEY (upstream, tool)
);
