-- Makes the journal, unless another process just has. PostgreSQL never held format 1.
DO $create$
DECLARE
    owner name := pg_get_userbyid(coalesce(
        (SELECT nspowner FROM pg_namespace WHERE nspname = 'sortie'),
        (SELECT datdba FROM pg_database WHERE datname = current_database())
    ));
BEGIN
IF EXISTS (SELECT FROM pg_tables WHERE schemaname = 'sortie' AND tablename = 'format') THEN
    RETURN;
END IF;
IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
    RAISE 'the encoding of the database is %, and must be UTF8', current_setting('server_encoding');
END IF;
-- The tables belong to the team's role, so that every member can use them.
IF pg_has_role(owner, 'MEMBER') THEN
    PERFORM set_config('role', owner, true);
END IF;
IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'sortie') THEN
    CREATE SCHEMA sortie;
END IF;

-- Every write reads this row, so a migration that locks the table waits for them all.
CREATE TABLE sortie.format (version bigint NOT NULL);
INSERT INTO sortie.format VALUES (2);

-- One row per run. Its events are the record; the rest of the row is for listing and resuming.
CREATE TABLE sortie.runs (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text COLLATE "C" NOT NULL UNIQUE,
    -- JSON: what `sortie runs` lists.
    summary text NOT NULL,
    -- JSON: the options and the plan's sources.
    recipe text NOT NULL,
    -- Empty if it has none.
    project text NOT NULL,
    -- A run whose controller died is still `running` here.
    status text NOT NULL,
    dry_run bigint NOT NULL,
    cancelled bigint NOT NULL DEFAULT 0,
    -- 1 until the run is known to have left no spool on any host.
    has_spools bigint NOT NULL DEFAULT 1,
    -- 1 once none of its commands is known to be running.
    is_idle bigint NOT NULL DEFAULT 0,
    -- In seconds since 1970: its first start, and its latest event or end.
    started_at bigint NOT NULL,
    active_at bigint NOT NULL,
    -- In microseconds since 1970: its first start and its latest. Whatever the clock of its machine says, a start is
    -- later than every start before it.
    sort_key bigint NOT NULL,
    session_at bigint NOT NULL,
    -- The key of the event that began its latest session.
    start_event bigint NOT NULL DEFAULT 0,
    -- What the server that began its latest session watches, for as long as such a server is to resume it.
    server text NOT NULL DEFAULT ''
);
CREATE INDEX ON sortie.runs (sort_key);
CREATE INDEX ON sortie.runs (project, sort_key);
CREATE INDEX ON sortie.runs (status, sort_key);
CREATE INDEX ON sortie.runs (started_at);
CREATE INDEX ON sortie.runs (session_at);
CREATE INDEX ON sortie.runs (active_at);
CREATE INDEX ON sortie.runs (key) WHERE has_spools = 1 AND is_idle = 0;

-- JSON, as `--events` prints them. The run's one writer counts `key` from 1, so no event commits after a later one.
CREATE TABLE sortie.events (
    run bigint NOT NULL REFERENCES sortie.runs ON DELETE CASCADE,
    key bigint NOT NULL,
    event text NOT NULL,
    PRIMARY KEY (run, key)
);

-- What a run can be found by, such as `host web1`.
CREATE TABLE sortie.run_terms (
    run bigint NOT NULL REFERENCES sortie.runs ON DELETE CASCADE,
    term text COLLATE "C" NOT NULL,
    sort_key bigint NOT NULL,
    PRIMARY KEY (run, term)
);
CREATE INDEX ON sortie.run_terms (term, sort_key, run);

-- JSON: what other processes ask of a live run, which deletes each as it acts on it.
CREATE TABLE sortie.requests (
    key bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    run bigint NOT NULL REFERENCES sortie.runs ON DELETE CASCADE,
    request text NOT NULL
);
CREATE INDEX ON sortie.requests (run);

-- JSON: the last lines that a live run's tasks have printed.
CREATE TABLE sortie.tails (run bigint PRIMARY KEY REFERENCES sortie.runs ON DELETE CASCADE, tails text NOT NULL);

-- Tokens and sign-ins. `hash` is the SHA-256 of the secret, and `expires_at` is in seconds since 1970.
CREATE TABLE sortie.credentials (
    hash text PRIMARY KEY,
    -- Empty for a sign-in.
    token text NOT NULL,
    expires_at bigint NOT NULL,
    record text NOT NULL
);
CREATE UNIQUE INDEX ON sortie.credentials (token) WHERE token != '';

-- Who asked for what. `at` is in microseconds since 1970, and `run` is a run's id or empty.
CREATE TABLE sortie.audit (id text PRIMARY KEY, at bigint NOT NULL, run text NOT NULL, record text NOT NULL);
CREATE INDEX ON sortie.audit (at);
CREATE INDEX ON sortie.audit (run);

CREATE TABLE sortie.leases (
    name text PRIMARY KEY,
    token text NOT NULL UNIQUE,
    expires_at timestamptz NOT NULL
);

-- A daemon is alive while its lease is held.
CREATE TABLE sortie.daemons (
    lease text PRIMARY KEY,
    owner text NOT NULL,
    -- JSON: its plans, and the hosts that it runs them on.
    workload text NOT NULL
);

-- The next four tables are as `sqlite/format-1.sql` describes them.
CREATE TABLE sortie.verdicts (
    plan text NOT NULL,
    dry_run bigint NOT NULL,
    failed bigint NOT NULL,
    PRIMARY KEY (plan, dry_run)
);

CREATE TABLE sortie.scheduled_plans (id text PRIMARY KEY, owner text NOT NULL, sources text NOT NULL);

CREATE TABLE sortie.timetables (
    plan text NOT NULL REFERENCES sortie.scheduled_plans ON DELETE CASCADE,
    timetable text NOT NULL,
    until bigint NOT NULL,
    PRIMARY KEY (plan, timetable)
);

CREATE TABLE sortie.firings (
    key bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    plan text NOT NULL,
    series text NOT NULL,
    due bigint NOT NULL,
    start_at bigint NOT NULL,
    dry_run bigint NOT NULL,
    status text NOT NULL,
    record text NOT NULL,
    timetable text NOT NULL,
    UNIQUE (plan, series, due)
);
CREATE INDEX ON sortie.firings (plan, due, key);
CREATE INDEX ON sortie.firings (plan) WHERE status IN ('waiting', 'queued', 'running');

-- The first statement of every write. Nothing here outlasts the transaction, so it works through a pooler.
CREATE FUNCTION sortie.begin_write(known bigint, locks text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    version bigint := (SELECT max(format.version) FROM sortie.format);
BEGIN
    IF version > known THEN
        RAISE '%', version USING ERRCODE = 'SJ001';
    END IF;
    -- A frozen process must not keep its locks.
    PERFORM set_config('idle_in_transaction_session_timeout', '10s', true);
    -- A commit must outlive a crash of the server, or a step could be sent twice.
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    -- The server has room for only so many locks, so names share them. One order prevents deadlocks.
    PERFORM pg_advisory_xact_lock(hashtext('sortie'), bucket)
    FROM (SELECT DISTINCT hashtext(name) & 255 AS bucket FROM unnest(locks) AS name ORDER BY 1) AS buckets;
END $$;

-- The last statement of a write under a lease. A takeover waits for the row, and so comes before or after all of it.
CREATE FUNCTION sortie.require_lease(own text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM sortie.leases WHERE token = own FOR SHARE;
    IF NOT FOUND THEN
        RAISE 'another process has taken the lease' USING ERRCODE = 'SJ002';
    END IF;
END $$;

CREATE FUNCTION sortie.add_events(own bigint, stored bigint, added text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF stored > 0 AND NOT EXISTS (SELECT FROM sortie.events WHERE run = own AND key = stored) THEN
        RAISE 'it has lost events that it had committed, as after a failover to a replica that was behind';
    END IF;
    INSERT INTO sortie.events
    SELECT own, stored + number, event FROM unnest(added) WITH ORDINALITY AS list (event, number)
    ON CONFLICT DO NOTHING;
END $$;
END $create$
