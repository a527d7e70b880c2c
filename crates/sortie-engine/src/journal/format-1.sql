-- One row per run. Its events are the record; the rest of the row is for listing and resuming.
CREATE TABLE runs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    -- The plan's absolute path, if it has a file.
    plan TEXT,
    -- JSON: what `sortie runs` lists.
    summary TEXT NOT NULL,
    -- JSON: the options and the plan's sources.
    recipe TEXT NOT NULL,
    -- In seconds since 1970.
    started_at INTEGER NOT NULL,
    cancelled INTEGER NOT NULL DEFAULT 0,
    -- 1 until the run is known to have left no spool on any host.
    has_spools INTEGER NOT NULL DEFAULT 1
) STRICT;
CREATE INDEX runs_by_plan ON runs (plan);

-- JSON, as `--events` prints them, in the order of their rowids.
CREATE TABLE events (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    event TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_run ON events (run);

-- JSON: what other processes ask of a live run, which deletes each as it acts on it.
CREATE TABLE requests (
    key INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    request TEXT NOT NULL
) STRICT;
