-- +goose Up
-- What went wrong, until a person has seen it or it has been put right.
ALTER TABLE inbox_threads ADD COLUMN trouble TEXT NOT NULL DEFAULT '';
ALTER TABLE inbox_sources ADD COLUMN gap TEXT NOT NULL DEFAULT '{}';

-- Any server can ask the one that runs a source to read it at once.
ALTER TABLE inbox_sources ADD COLUMN reads_demanded BIGINT NOT NULL DEFAULT 0;
ALTER TABLE inbox_sources ADD COLUMN reads_done BIGINT NOT NULL DEFAULT 0;
