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
