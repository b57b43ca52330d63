-- A copy of the user's choices, which the server keeps for all their machines.
CREATE TABLE sync_projects (
    key TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    audience TEXT NOT NULL,                 -- nobody, private or team
    conversations INTEGER NOT NULL,
    version TEXT,                           -- null until the server has been told
    had_conversations INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- A revision's name and rank on every machine. The newest may have none yet.
CREATE TABLE sync_revisions (
    note_id INTEGER NOT NULL,
    number INTEGER NOT NULL,
    clock INTEGER NOT NULL,                 -- one more than any revision that its writer had seen
    stamp TEXT NOT NULL,
    author TEXT,                            -- as the server has it; null until it does
    sent INTEGER NOT NULL,
    PRIMARY KEY (note_id, number),
    FOREIGN KEY (note_id, number) REFERENCES note_revisions ON DELETE CASCADE ON UPDATE CASCADE
) STRICT, WITHOUT ROWID;

-- What supersedes a note, which may arrive after it.
CREATE TABLE sync_successors (
    note_id INTEGER PRIMARY KEY REFERENCES notes ON DELETE CASCADE,
    uuid TEXT NOT NULL
) STRICT;
CREATE INDEX sync_successors_by_uuid ON sync_successors (uuid);

CREATE TABLE sync_relations (
    uid TEXT PRIMARY KEY,
    clock INTEGER NOT NULL,                 -- odd while it is linked, even once it is removed
    created_at INTEGER
) STRICT, WITHOUT ROWID;

-- A subagent may name no folder of its own.
CREATE VIEW sync_sessions AS
SELECT s.id, s.uid, s.file_path IS '' AS is_copy, p.key, p.conversations, p.had_conversations
FROM sessions s JOIN sync_projects p
ON p.key = ifnull(s.project_key, (SELECT project_key FROM sessions WHERE uid = s.parent_uid));

-- What has changed and is yet to be sent. A row commits together with its change.
CREATE TABLE sync_outbox (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    uid TEXT NOT NULL,
    position INTEGER NOT NULL DEFAULT 0     -- the first message that changed
) STRICT;

CREATE TRIGGER sync_note_revised AFTER INSERT ON note_revisions BEGIN
    INSERT INTO sync_outbox (kind, uid)
    SELECT 'note', uuid FROM notes JOIN sync_projects ON key = shared_under
    WHERE id = new.note_id AND audience != 'nobody';
END;
-- Each machine draws likenesses from its own vectors.
CREATE TRIGGER sync_notes_linked AFTER INSERT ON relations WHEN new.created_by != 'vectors' BEGIN
    INSERT INTO sync_outbox (kind, uid)
    SELECT 'relation', concat_ws(' ', source.uuid, target.uuid, new.type)
    FROM notes source JOIN sync_projects ON key = source.shared_under, notes target
    WHERE source.id = new.source_id AND target.id = new.target_id AND audience != 'nobody';
END;
CREATE TRIGGER sync_session_revised AFTER UPDATE OF revision ON documents BEGIN
    INSERT INTO sync_outbox (kind, uid, position) SELECT 'conversation', uid, new.stale_from
    FROM sync_sessions WHERE id = new.id AND conversations AND NOT is_copy;
END;
CREATE TRIGGER sync_session_assigned AFTER UPDATE OF project_key ON sessions BEGIN
    INSERT INTO sync_outbox (kind, uid) SELECT 'conversation', uid
    FROM sync_sessions WHERE id = new.id AND conversations AND NOT is_copy;
END;
-- Also in a project that is no longer shared, since other machines may still hold a copy.
CREATE TRIGGER sync_forgotten AFTER INSERT ON tombstones BEGIN
    INSERT INTO sync_outbox (kind, uid)
    SELECT 'forgotten note', uuid FROM notes WHERE new.kind = 'note' AND uuid = new.uid
        AND (author IS NOT NULL OR shared_under IN (SELECT key FROM sync_projects))
    UNION ALL SELECT 'forgotten conversation', uid FROM sync_sessions
        WHERE new.kind = 'conversation' AND uid = new.uid AND had_conversations
    UNION ALL SELECT 'relation', new.uid
        WHERE new.kind = 'relation' AND EXISTS (SELECT 1 FROM sync_projects);
END;
-- Hiding a teammate's note must not retire, for the whole team, the ones that it superseded.
CREATE TRIGGER sync_teammate_forgotten AFTER INSERT ON tombstones
WHEN new.kind = 'note' AND instr(new.uid, '@') BEGIN
    UPDATE notes SET superseded_by = NULL
    WHERE superseded_by = (SELECT id FROM notes WHERE uuid = new.uid);
END;
