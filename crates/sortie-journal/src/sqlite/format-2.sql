-- Format 2 also has kinds of event that a reader of format 1 would take for damage.

-- A run's summary says whether it found drift. The checks let a damaged row stay as it is.
UPDATE runs SET summary = json_set(summary, '$.drift', json('true'))
WHERE json_valid(summary) AND summary ->> '$.dry_run' AND EXISTS (
    SELECT 1 FROM events WHERE run = runs.key AND json_valid(event) AND event ->> '$.result.drift'
);
