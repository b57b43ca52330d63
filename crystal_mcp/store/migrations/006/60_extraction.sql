DROP TRIGGER session_revised;
DROP TABLE unmined;

-- Derived. The sessions that the extractors have yet to read, and from where. A store whose
-- extractors are new gets all its sessions here on the next import.
CREATE TABLE unextracted (
    session_id INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL DEFAULT 0,
    changes INTEGER NOT NULL DEFAULT 0      -- tells an extractor that what it read is out of date
) STRICT;
CREATE TRIGGER session_revised AFTER UPDATE OF revision ON documents BEGIN
    INSERT INTO unextracted (session_id, position)
    SELECT id, new.stale_from FROM sessions WHERE id = new.id
    ON CONFLICT DO UPDATE SET position = min(position, excluded.position), changes = changes + 1;
END;
CREATE TRIGGER session_moved AFTER UPDATE OF conversation_id, repeated_in, project_key ON sessions
WHEN (new.conversation_id, new.repeated_in, new.project_key)
    IS NOT (old.conversation_id, old.repeated_in, old.project_key) BEGIN
    INSERT INTO unextracted (session_id) VALUES (new.id)
    ON CONFLICT DO UPDATE SET position = 0, changes = changes + 1;
END;

-- What a message gave to an extracted note. The note joins all the findings that have its uuid.
CREATE TABLE findings (
    session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    kind TEXT NOT NULL,                     -- the note's source_type
    position INTEGER NOT NULL,
    subject TEXT,                           -- a hash of what it is about; null if from format 5
    uuid TEXT NOT NULL,
    at INTEGER NOT NULL,
    content TEXT                            -- JSON; null once the note is forgotten
) STRICT;
CREATE INDEX findings_by_session ON findings (session_id, kind, position);
CREATE INDEX findings_by_note ON findings (uuid, at);
CREATE INDEX notes_by_kind ON notes (source_type, uuid);
CREATE TRIGGER finding_forgotten AFTER INSERT ON tombstones WHEN new.kind = 'note' BEGIN
    UPDATE findings SET content = NULL WHERE uuid = new.uid;
END;

-- An extracted note's uuid is its subject, unless it is listed here: it is older than the rules
-- that name its subject, or a retired note has that uuid.
CREATE TABLE note_subjects (
    subject TEXT NOT NULL,
    uuid TEXT NOT NULL,
    PRIMARY KEY (subject, uuid)
) STRICT, WITHOUT ROWID;

-- A fix card of format 5 quotes each of its failures. The first revision to do so holds that fix,
-- with the quotes of earlier ones, which are left out here.
INSERT INTO findings
SELECT s.id, n.source_type, quoted.value ->> 'position', NULL, n.uuid, ifnull(m.at, n.at),
    json_set(r.content, '$.evidence', json((
        SELECT json_group_array(json(value)) FROM json_each(r.content, '$.evidence')
        WHERE value ->> 'conversation_id' = s.uid)))
FROM notes n JOIN note_revisions r ON r.note_id = n.id, json_each(r.content, '$.evidence') quoted
JOIN sessions s ON s.uid = quoted.value ->> 'conversation_id' AND s.file_path IS NOT ''
LEFT JOIN messages m ON m.id = s.id << 24 | (quoted.value ->> 'position')
WHERE n.source_type = 'extracted-fix' AND quoted.value ->> 'quote' LIKE '`%` failed: %'
GROUP BY n.id, s.id, quoted.value ->> 'position' HAVING min(r.number);

-- Signatures now keep a service's port, so the notes that have any are indexed again.
UPDATE documents SET stale_from = 0, revision = revision + 1
WHERE id IN (SELECT document_id FROM notes JOIN note_signatures ON note_id = notes.id);
