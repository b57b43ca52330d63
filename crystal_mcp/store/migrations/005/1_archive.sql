-- Times are milliseconds since the epoch.

CREATE TABLE facts (name TEXT PRIMARY KEY, value ANY) STRICT, WITHOUT ROWID;

-- Anything searchable. Rows that belong to a document have the id `document << 24 | n`, which
-- keeps them together on disk and lets a search group postings without a join.
CREATE TABLE documents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    length INTEGER NOT NULL DEFAULT 0,      -- positions in use
    revision INTEGER NOT NULL DEFAULT 0,    -- counts changes
    stale_from INTEGER,                     -- the index is right up to here; null when all is
    words INTEGER NOT NULL DEFAULT 0,
    passages INTEGER NOT NULL DEFAULT 0,
    embedded INTEGER NOT NULL DEFAULT 1
) STRICT;
CREATE INDEX stale_documents ON documents (id) WHERE stale_from IS NOT NULL;
CREATE INDEX unembedded_documents ON documents (id) WHERE NOT embedded;

-- What a tool recorded. Users see conversations: a session together with its subagents and
-- with the earlier sessions that it repeats.
CREATE TABLE sessions (
    id INTEGER PRIMARY KEY REFERENCES documents ON DELETE CASCADE,
    uid TEXT NOT NULL UNIQUE,               -- the tool's own id
    source TEXT NOT NULL,
    parent_uid TEXT,
    lineage TEXT,                           -- shared by a session and its copies
    repeated_in INTEGER,
    conversation_id INTEGER,                -- null while there is nothing to show
    project_key TEXT,
    project_name TEXT,
    message_count INTEGER NOT NULL DEFAULT 0,
    prose_count INTEGER NOT NULL DEFAULT 0,
    first_at INTEGER,
    last_at INTEGER,
    as_of INTEGER,                          -- of the newest whole copy, so an older cannot undo it
    cwd TEXT,
    branch TEXT,
    title TEXT,
    opening TEXT,                           -- the start of the first prompt
    file_path TEXT,
    file_size INTEGER,
    file_mtime INTEGER,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
) STRICT;
CREATE INDEX sessions_by_parent ON sessions (parent_uid) WHERE parent_uid IS NOT NULL;
CREATE INDEX sessions_by_lineage ON sessions (lineage) WHERE lineage IS NOT NULL;
CREATE INDEX sessions_by_conversation ON sessions (conversation_id);
CREATE INDEX sessions_by_folder ON sessions (cwd, project_key);
CREATE INDEX conversations_by_time ON sessions (last_at) WHERE conversation_id = id;

CREATE TABLE messages (
    id INTEGER PRIMARY KEY,
    session_id INTEGER AS (id >> 24),
    position INTEGER AS (id & 0xFFFFFF),
    key INTEGER NOT NULL,                   -- a hash of the tool's id for it
    digest INTEGER NOT NULL,                -- a hash of its role and text
    hidden TEXT,                            -- 'abandoned' by a rewind, or 'replaced' by a re-parse
    role TEXT NOT NULL,
    at INTEGER,
    tool TEXT,
    action TEXT,
    call INTEGER,                           -- shared by a tool call and its result
    failed INTEGER NOT NULL,
    exit_code INTEGER,
    files TEXT,                             -- one path a line
    body ANY NOT NULL                       -- text, or a blob of zstd-compressed UTF-8
) STRICT;
CREATE INDEX messages_by_key ON messages (session_id, key);
-- Calls to crystal and their results, which repeat the text of notes.
CREATE INDEX own_messages ON messages (id) WHERE action = 'memory';

-- How far each transcript has been read. It commits together with the messages.
CREATE TABLE transcripts (
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    parser_version INTEGER NOT NULL,
    skipped TEXT NOT NULL DEFAULT '{}',     -- JSON: reason to number of records
    problem TEXT,
    cursor BLOB,
    PRIMARY KEY (source, key)
) STRICT;

CREATE TABLE source_files (
    source TEXT NOT NULL,
    key TEXT NOT NULL,
    path BLOB NOT NULL,                     -- file names need not be valid UTF-8
    stamp TEXT NOT NULL,
    size INTEGER NOT NULL,
    PRIMARY KEY (source, key, path)
) STRICT, WITHOUT ROWID;

-- What the user had erased, so that no import or sync brings it back.
CREATE TABLE tombstones (
    kind TEXT NOT NULL,
    uid TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    PRIMARY KEY (kind, uid)
) STRICT, WITHOUT ROWID;

-- What is left to do before erased text is out of the files too. A row commits together with the
-- erasure, and takes a new number if more is erased while its step runs.
CREATE TABLE unscrubbed (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    step TEXT NOT NULL UNIQUE
) STRICT;

-- All that follows is derived, and `crystal reindex` rebuilds it.

CREATE TABLE touched_files (
    document_id INTEGER NOT NULL REFERENCES documents ON DELETE CASCADE,
    path TEXT NOT NULL,
    action TEXT NOT NULL,
    position INTEGER NOT NULL,              -- the first time
    -- Trimming every character but the separators leaves the folder, and the rest is the name.
    file_name TEXT AS (
        substr(path, length(rtrim(path, replace(replace(path, '/', ''), '\', ''))) + 1)
    ),
    PRIMARY KEY (document_id, path, action)
) STRICT, WITHOUT ROWID;
CREATE INDEX touched_files_by_name ON touched_files (file_name);

CREATE TABLE passages (
    id INTEGER PRIMARY KEY,
    first INTEGER NOT NULL,                 -- from character `start` of the message at `first`
    start INTEGER NOT NULL,
    last INTEGER NOT NULL,                  -- to character `stop` of the message at `last`
    stop INTEGER NOT NULL,
    words INTEGER NOT NULL,
    digest INTEGER NOT NULL
) STRICT;

CREATE TABLE vectors (
    id INTEGER PRIMARY KEY AUTOINCREMENT,   -- only grows, so that a reader can catch up
    passage_id INTEGER NOT NULL UNIQUE REFERENCES passages ON DELETE CASCADE,
    vector BLOB NOT NULL                    -- int8
) STRICT;

-- The mean of a document's vectors: what it is about as a whole.
CREATE TABLE centres (
    document_id INTEGER PRIMARY KEY REFERENCES documents ON DELETE CASCADE,
    vector BLOB NOT NULL
) STRICT;

-- Terms are made by `text.terms`, so these two only split on spaces.
CREATE VIRTUAL TABLE prose_index USING fts5 (
    terms, content='', contentless_delete=1, tokenize=ascii
);
CREATE VIRTUAL TABLE output_index USING fts5 (
    terms, content='', contentless_delete=1, tokenize=ascii, detail=none
);
INSERT INTO prose_index (prose_index, rank) VALUES ('hashsize', 16000000), ('automerge', 16), ('crisismerge', 64);
INSERT INTO output_index (output_index, rank) VALUES ('hashsize', 16000000), ('automerge', 16), ('crisismerge', 64);

CREATE VIRTUAL TABLE prose_postings USING fts5vocab (prose_index, instance);
CREATE VIRTUAL TABLE output_postings USING fts5vocab (output_index, instance);
CREATE VIRTUAL TABLE prose_terms USING fts5vocab (prose_index, row);
CREATE VIRTUAL TABLE output_terms USING fts5vocab (output_index, row);

CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN
    DELETE FROM prose_index WHERE rowid = old.id;
END;
