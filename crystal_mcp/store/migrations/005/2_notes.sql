CREATE TABLE notes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    document_id INTEGER NOT NULL UNIQUE REFERENCES documents ON DELETE CASCADE,
    uuid TEXT NOT NULL UNIQUE,              -- the same on every machine
    revision INTEGER NOT NULL DEFAULT 0,
    retired INTEGER NOT NULL DEFAULT 0,
    superseded_by INTEGER REFERENCES notes ON DELETE SET NULL,
    source_type TEXT NOT NULL,
    source_agent TEXT NOT NULL,
    scope TEXT NOT NULL,
    project_key TEXT,
    project_name TEXT,
    cwd TEXT,
    branch TEXT,
    task_kind TEXT,
    conversation_uid TEXT,
    at INTEGER NOT NULL,                    -- when what it says was learnt
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    edited TEXT NOT NULL DEFAULT '[]',      -- JSON: the fields that no model may rewrite
    title TEXT AS (content ->> 'title'),
    content TEXT NOT NULL,                  -- JSON
    -- The members who wrote it, its owner first. Null if it is this user's alone.
    author TEXT,
    -- The choice in `sync_projects` that decides whether it leaves the machine.
    shared_under TEXT AS (iif(scope = 'global', 'global', project_key))
) STRICT;
CREATE INDEX notes_by_time ON notes (retired, at);
CREATE INDEX notes_by_project ON notes (project_key, scope, at, document_id);
CREATE INDEX notes_by_folder ON notes (cwd, project_key);
CREATE INDEX global_notes ON notes (scope, document_id);
CREATE INDEX notes_by_conversation ON notes (conversation_uid) WHERE conversation_uid IS NOT NULL;
CREATE INDEX notes_by_successor ON notes (superseded_by) WHERE superseded_by IS NOT NULL;

-- Every state that a note has had, the present one included.
CREATE TABLE note_revisions (
    note_id INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    number INTEGER NOT NULL,
    reason TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (note_id, number)
) STRICT;

CREATE TABLE tags (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE) STRICT;
CREATE TABLE note_tags (
    note_id INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    tag_id INTEGER NOT NULL REFERENCES tags,
    PRIMARY KEY (note_id, tag_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX notes_by_tag ON note_tags (tag_id);

CREATE TABLE relations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    target_id INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    type TEXT NOT NULL,
    confidence REAL NOT NULL,
    description TEXT,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (source_id, target_id, type)
) STRICT;
CREATE INDEX relations_by_target ON relations (target_id);

-- What became of summarizing a conversation. There is no row until it is tried.
CREATE TABLE summaries (
    session_id INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    status TEXT NOT NULL,                   -- summarized, filtered, error, cancelled or forgotten
    reason TEXT,
    note_id INTEGER REFERENCES notes ON DELETE SET NULL,
    covers INTEGER                          -- the document's length when it was last tried
) STRICT;
CREATE INDEX summaries_by_note ON summaries (note_id);

CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    target INTEGER NOT NULL,                -- a session, or a note for `relate`
    status TEXT NOT NULL DEFAULT 'queued',
    attempts INTEGER NOT NULL DEFAULT 0,
    error TEXT,
    added_at INTEGER NOT NULL,
    started_at INTEGER,
    finished_at INTEGER
) STRICT;
CREATE INDEX jobs_by_status ON jobs (status);
CREATE INDEX open_jobs ON jobs (target, kind) WHERE status IN ('queued', 'processing');

CREATE TABLE usage (
    day TEXT NOT NULL,                      -- local
    purpose TEXT NOT NULL,
    model TEXT NOT NULL,
    calls INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    PRIMARY KEY (day, purpose, model)
) STRICT, WITHOUT ROWID;

-- All that follows is derived.

-- A row for each note, to find those like a new one without reading any conversation's postings.
CREATE VIRTUAL TABLE note_index USING fts5 (terms, tokenize=ascii);
CREATE VIRTUAL TABLE note_terms USING fts5vocab (note_index, row);
CREATE TRIGGER note_deleted AFTER DELETE ON notes BEGIN
    DELETE FROM note_index WHERE rowid = old.id;
END;

-- What a search needs to know of each document. `shown_as` is 0 for one that is not to be found.
CREATE VIEW catalog AS
SELECT d.id, iif(s.repeated_in IS NULL, ifnull(s.conversation_id, 0), 0) AS shown_as,
    0 AS note_id, 0 AS derived_from, words, passages, length,
    embedded AND stale_from IS NULL AS embedded,
    ifnull(s.first_at, 0) AS started, ifnull(s.last_at, 0) AS ended
FROM documents d JOIN sessions s ON s.id = d.id
UNION ALL
SELECT d.id, iif(n.retired OR ifnull(new.retired, 0), 0, ifnull(new.document_id, d.id)),
    n.id, ifnull((SELECT conversation_id FROM sessions WHERE uid = n.conversation_uid), 0),
    words, passages, 0, embedded AND stale_from IS NULL, n.at, n.at
FROM documents d JOIN notes n ON n.document_id = d.id LEFT JOIN notes new ON new.id = n.superseded_by;

-- The last change to each document's row of the catalog, so that a server re-reads only those.
CREATE TABLE catalog_changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    document_id INTEGER NOT NULL UNIQUE
) STRICT;
CREATE TRIGGER document_changed AFTER UPDATE ON documents BEGIN
    REPLACE INTO catalog_changes (document_id) VALUES (new.id);
END;
CREATE TRIGGER document_deleted AFTER DELETE ON documents BEGIN
    REPLACE INTO catalog_changes (document_id) VALUES (old.id);
END;
CREATE TRIGGER session_changed AFTER UPDATE OF conversation_id, repeated_in, last_at ON sessions BEGIN
    REPLACE INTO catalog_changes (document_id)
    SELECT new.id UNION ALL SELECT document_id FROM notes WHERE conversation_uid = new.uid;
END;
CREATE TRIGGER note_changed AFTER UPDATE ON notes BEGIN
    DELETE FROM catalog_changes WHERE document_id IN (
        SELECT document_id FROM notes WHERE id = new.id OR superseded_by = new.id
    );
    INSERT INTO catalog_changes (document_id)
    SELECT document_id FROM notes WHERE id = new.id OR superseded_by = new.id;
END;
