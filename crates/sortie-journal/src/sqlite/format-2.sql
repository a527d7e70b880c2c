-- Format 2 also has kinds of event that a reader of format 1 would take for damage.
-- `index_format_1` fills in the new columns, which `postgres/format-2.sql` describes.

ALTER TABLE runs ADD project TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD status TEXT NOT NULL DEFAULT '';
ALTER TABLE runs ADD dry_run INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD is_idle INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD sort_key INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD session_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD active_at INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD start_event INTEGER NOT NULL DEFAULT 0;
ALTER TABLE runs ADD server TEXT NOT NULL DEFAULT '';
DROP INDEX runs_by_plan;
ALTER TABLE runs DROP plan;

CREATE INDEX runs_in_order ON runs (sort_key);
CREATE INDEX runs_by_status ON runs (status, sort_key);
CREATE INDEX runs_by_start ON runs (started_at);
CREATE INDEX runs_by_session ON runs (session_at);
CREATE INDEX runs_by_activity ON runs (active_at);
CREATE INDEX unfinished_runs ON runs (key) WHERE has_spools = 1 AND is_idle = 0;

CREATE TABLE run_terms (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    term TEXT NOT NULL,
    sort_key INTEGER NOT NULL,
    PRIMARY KEY (run, term)
) STRICT, WITHOUT ROWID;
CREATE INDEX runs_by_term ON run_terms (term, sort_key);

CREATE TABLE tails (run INTEGER PRIMARY KEY REFERENCES runs ON DELETE CASCADE, tails TEXT NOT NULL) STRICT;

CREATE TABLE credentials (
    hash TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE UNIQUE INDEX tokens ON credentials (token) WHERE token != '';

CREATE TABLE audit (id TEXT PRIMARY KEY, at INTEGER NOT NULL, run TEXT NOT NULL, record TEXT NOT NULL) STRICT;
CREATE INDEX audit_in_order ON audit (at);
CREATE INDEX audit_by_run ON audit (run);

CREATE TABLE daemons (
    lease TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    workload TEXT NOT NULL
) STRICT;

DROP INDEX firings_by_plan;
CREATE INDEX firings_by_plan ON firings (plan, due);
