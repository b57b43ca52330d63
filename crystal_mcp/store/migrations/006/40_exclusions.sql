-- Whether `excludedProjects` covers it. `store/exclusions.py` keeps both in step with the setting.
ALTER TABLE sessions ADD COLUMN is_excluded INTEGER NOT NULL DEFAULT 0;
ALTER TABLE notes ADD COLUMN is_excluded INTEGER NOT NULL DEFAULT 0;
CREATE INDEX excluded_sessions ON sessions (id) WHERE is_excluded;
CREATE INDEX excluded_notes ON notes (id) WHERE is_excluded;

-- All that may be shown to anyone or sent anywhere.
CREATE VIEW shown_sessions AS SELECT * FROM sessions WHERE NOT is_excluded;
CREATE VIEW shown_notes AS SELECT * FROM notes WHERE NOT is_excluded;

-- Where a session has worked: the folders it moved to, and those of the files that it used.
CREATE TABLE session_folders (
    session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    folder TEXT NOT NULL,
    PRIMARY KEY (session_id, folder)
) STRICT, WITHOUT ROWID;
INSERT OR IGNORE INTO session_folders
SELECT s.id, iif(path GLOB '[/\~]*' OR path GLOB '?:*', '', ifnull(s.cwd, '') || '/')
    || substr(path, 1, length(path) - length(file_name))
FROM touched_files JOIN sessions s ON s.id = document_id;

-- Sessions and notes that have changed since their `is_excluded` was worked out.
CREATE TABLE exclusions_due (document_id INTEGER PRIMARY KEY) STRICT;
CREATE TRIGGER session_placed AFTER UPDATE OF cwd, project_key, project_name, conversation_id ON sessions
WHEN EXISTS (SELECT 1 FROM facts WHERE name = 'exclusions') BEGIN
    INSERT INTO exclusions_due VALUES (new.id) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER session_folder_added AFTER INSERT ON session_folders
WHEN EXISTS (SELECT 1 FROM facts WHERE name = 'exclusions') BEGIN
    INSERT INTO exclusions_due VALUES (new.session_id) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER note_placed AFTER INSERT ON notes
WHEN EXISTS (SELECT 1 FROM facts WHERE name = 'exclusions') BEGIN
    INSERT INTO exclusions_due VALUES (new.document_id) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER note_placed_again
AFTER UPDATE OF cwd, project_key, project_name, conversation_uid, content ON notes
WHEN EXISTS (SELECT 1 FROM facts WHERE name = 'exclusions') BEGIN
    INSERT INTO exclusions_due VALUES (new.document_id) ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER note_author_added AFTER INSERT ON note_authors
WHEN EXISTS (SELECT 1 FROM facts WHERE name = 'exclusions') BEGIN
    INSERT INTO exclusions_due SELECT document_id FROM notes WHERE id = new.note_id
    ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER project_regrouped AFTER UPDATE OF project_id, project_name ON project_keys
WHEN EXISTS (SELECT 1 FROM facts WHERE name = 'exclusions') BEGIN
    INSERT INTO exclusions_due
    SELECT id FROM sessions WHERE project_key IN (
        SELECT key FROM project_keys WHERE project_id IN (old.project_id, new.project_id))
    UNION SELECT document_id FROM notes WHERE project_key IN (
        SELECT key FROM project_keys WHERE project_id IN (old.project_id, new.project_id))
    ON CONFLICT DO NOTHING;
END;
CREATE TRIGGER session_excluded AFTER UPDATE OF is_excluded ON sessions BEGIN
    REPLACE INTO catalog_changes (document_id) VALUES (new.id);
END;

-- What format 5 left out is read again, and judged by the present rule.
DELETE FROM facts WHERE name = 'excluded_projects';
DELETE FROM tombstones WHERE kind = 'excluded';
DELETE FROM source_files WHERE (source, key) IN (
    SELECT source, key FROM transcripts WHERE instr(skipped, 'conversation in an excluded project')
);
DELETE FROM transcripts WHERE instr(skipped, 'conversation in an excluded project');

DROP VIEW catalog;
-- What a search needs to know of each document. `shown_as` is 0 for one that is not to be found.
CREATE VIEW catalog AS
SELECT d.id,
    iif(s.repeated_in IS NULL AND NOT s.is_excluded, ifnull(s.conversation_id, 0), 0) AS shown_as,
    0 AS note_id, 0 AS derived_from, words, passages, length,
    embedded AND stale_from IS NULL AS embedded,
    ifnull(s.first_at, 0) AS started, ifnull(s.last_at, 0) AS ended, s.scripted
FROM documents d JOIN sessions s ON s.id = d.id
UNION ALL
SELECT d.id,
    iif(
        n.retired OR n.is_excluded OR ifnull(new.retired OR new.is_excluded, 0),
        0, ifnull(new.document_id, d.id)
    ),
    n.id, ifnull((SELECT conversation_id FROM sessions WHERE uid = n.conversation_uid), 0),
    words, passages, 0, embedded AND stale_from IS NULL, n.at, n.at, 0
FROM documents d JOIN notes n ON n.document_id = d.id LEFT JOIN notes new ON new.id = n.superseded_by;
