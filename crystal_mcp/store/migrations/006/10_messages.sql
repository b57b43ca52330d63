-- Whether a program ran it, as with `claude -p` or `codex exec`, and no person typed in it.
ALTER TABLE sessions ADD COLUMN scripted INTEGER NOT NULL DEFAULT 0;

-- Abandoned branches are now indexed, also where the transcript is gone.
UPDATE documents SET stale_from = min(ifnull(stale_from, first), first)
FROM (
    SELECT session_id, min(position) AS first FROM messages WHERE hidden = 'abandoned' GROUP BY 1
) WHERE documents.id = session_id;
