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

CREATE TABLE project_aliases (alias TEXT PRIMARY KEY, canonical TEXT NOT NULL) STRICT, WITHOUT ROWID;

-- What the hook has told each of the clients' sessions.
CREATE TABLE told (
    session_uid TEXT NOT NULL,
    item TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (session_uid, item)
) STRICT, WITHOUT ROWID;

-- The sessions that wrote each memory, known before their transcripts are imported.
CREATE TABLE note_authors (
    session_uid TEXT NOT NULL,
    note_id INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    PRIMARY KEY (session_uid, note_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX authors_by_note ON note_authors (note_id);

-- A memory outlives the conversation that it was written in, but no longer quotes or names it.
CREATE TRIGGER author_forgotten AFTER INSERT ON tombstones WHEN new.kind = 'conversation' BEGIN
    UPDATE note_revisions SET content = json_set(content, '$.evidence', json((
        SELECT json_group_array(json(value)) FROM json_each(content, '$.evidence')
        WHERE value ->> 'conversation_id' != new.uid
    ))) WHERE note_id IN (SELECT note_id FROM note_authors WHERE session_uid = new.uid);
    UPDATE notes SET content = (
        SELECT content FROM note_revisions WHERE note_id = notes.id AND number = notes.revision
    ) WHERE id IN (SELECT note_id FROM note_authors WHERE session_uid = new.uid);
    DELETE FROM note_authors WHERE session_uid = new.uid;
    DELETE FROM told WHERE session_uid = new.uid;
END;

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
CREATE TRIGGER session_revised AFTER UPDATE OF revision ON documents BEGIN
    INSERT INTO unmined SELECT id, new.stale_from FROM sessions WHERE id = new.id
    ON CONFLICT DO UPDATE SET position = min(position, excluded.position);
END;
