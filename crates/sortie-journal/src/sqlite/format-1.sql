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

-- For `recovery`: how each plan that has `notify` last ended. `plan` is as in `scheduled_plans`.
CREATE TABLE verdicts (
    plan TEXT NOT NULL,
    dry_run INTEGER NOT NULL,
    failed INTEGER NOT NULL,
    PRIMARY KEY (plan, dry_run)
) STRICT;

-- The plans that a scheduler has in force.
CREATE TABLE scheduled_plans (
    -- The absolute path, or `URL#REF/PATH` for a plan from git.
    id TEXT PRIMARY KEY,
    -- What the scheduler that last took it up was told to watch.
    owner TEXT NOT NULL,
    -- JSON: the paths and texts of its last good version.
    sources TEXT NOT NULL
) STRICT;

-- Each firing up to `until` has been dealt with. Here and below, times are in milliseconds since 1970.
CREATE TABLE timetables (
    plan TEXT NOT NULL REFERENCES scheduled_plans ON DELETE CASCADE,
    -- The `cron` or `every`, and the zone.
    timetable TEXT NOT NULL,
    until INTEGER NOT NULL,
    PRIMARY KEY (plan, timetable)
) STRICT;

CREATE TABLE firings (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    plan TEXT NOT NULL,
    -- A hash of the entry's params and `dry_run`.
    series TEXT NOT NULL,
    due INTEGER NOT NULL,
    -- `due`, with its jitter.
    start_at INTEGER NOT NULL,
    dry_run INTEGER NOT NULL,
    status TEXT NOT NULL,
    -- JSON: what `sortie schedule list` shows.
    record TEXT NOT NULL,
    timetable TEXT NOT NULL,
    UNIQUE (plan, series, due)
) STRICT;
CREATE INDEX firings_by_plan ON firings (plan);
CREATE INDEX open_firings ON firings (plan) WHERE status IN ('waiting', 'queued', 'running');
