-- A session or note keeps the key that it was recorded under, and sharing is chosen for each key.
-- A project is a group of keys. `store.projects.catch_up` fills these tables for an older store.
CREATE TABLE project_keys (
    key TEXT PRIMARY KEY,
    first_seen INTEGER NOT NULL,
    name TEXT,                              -- from its remote or folder
    given_name TEXT,                        -- by the user
    remote TEXT,
    -- Worked out from the links, and the same for all the keys of a project.
    project_id TEXT,                        -- the key that was seen first
    project_name TEXT,
    label TEXT                              -- the name, with what tells it from its namesakes
) STRICT, WITHOUT ROWID;
CREATE INDEX keys_by_project ON project_keys (project_id);

-- Keys that are one project, or that were until the user split them.
CREATE TABLE project_links (
    key TEXT NOT NULL,
    other TEXT NOT NULL CHECK (key < other),
    is_joined INTEGER NOT NULL,
    changed_at INTEGER NOT NULL,
    PRIMARY KEY (key, other)
) STRICT, WITHOUT ROWID;
CREATE INDEX links_by_other ON project_links (other);

-- Where each key was seen, and what was on the disk there. See `projects.OnDisk`.
CREATE TABLE project_folders (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL,
    folder TEXT,
    seen_at INTEGER NOT NULL,               -- 0 if it may be a folder of another machine
    inode TEXT,                             -- null if it is known only from a record
    git_created INTEGER,
    head TEXT,
    is_vacated INTEGER NOT NULL DEFAULT 0,  -- it has moved on, or something else is there now
    UNIQUE (folder, key)
) STRICT;
CREATE INDEX folders_by_key ON project_folders (key);
CREATE INDEX folders_by_inode ON project_folders (inode);
CREATE INDEX folders_by_repository ON project_folders (git_created);

CREATE INDEX sessions_by_project ON sessions (project_key);

INSERT OR IGNORE INTO project_links
SELECT min(alias, canonical), max(alias, canonical), 1, 0 FROM project_aliases;
INSERT OR IGNORE INTO project_keys (key, first_seen) SELECT canonical, 0 FROM project_aliases;
DROP TABLE project_aliases;

-- A note's files as they were when it was written.
CREATE TABLE file_snapshots (
    note_id INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    path_digest INTEGER NOT NULL,
    digest INTEGER NOT NULL,
    PRIMARY KEY (note_id, path_digest)
) STRICT, WITHOUT ROWID;
