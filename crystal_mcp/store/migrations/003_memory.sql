-- The answer to each memory written under a run key, to give again if the agent retries.
CREATE TABLE receipts (
    source_agent TEXT NOT NULL,
    run_key TEXT NOT NULL,
    digest INTEGER NOT NULL,                -- of the memory; 0 where only the receipt is known
    decision TEXT NOT NULL,
    reason TEXT NOT NULL,
    note_id INTEGER,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (source_agent, run_key, digest)
) STRICT, WITHOUT ROWID;

CREATE INDEX notes_by_folder ON notes (cwd, project_key);

CREATE TABLE project_aliases (alias TEXT PRIMARY KEY, canonical TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- What the hook has told each of the clients' sessions.
CREATE TABLE told (
    session_uid TEXT NOT NULL,
    item TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (session_uid, item)
) STRICT, WITHOUT ROWID;

-- All that follows is derived.

CREATE TABLE note_signatures (
    signature TEXT NOT NULL,
    note_id INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    PRIMARY KEY (signature, note_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX signatures_by_note ON note_signatures (note_id);

-- Sessions with messages that have yet to be searched for fixes.
CREATE TABLE unmined (
    session_id INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL
) STRICT;
INSERT INTO unmined SELECT id, 0 FROM sessions;
CREATE TRIGGER session_revised AFTER UPDATE OF revision ON documents BEGIN
    INSERT INTO unmined SELECT id, new.stale_from FROM sessions WHERE id = new.id
    ON CONFLICT DO UPDATE SET position = min(position, excluded.position);
END;
