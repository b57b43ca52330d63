-- Within a JSON string a quote is escaped, so only the key itself matches.
CREATE INDEX notes_in_conflict ON notes (id) WHERE instr(content, '"conflicts":{');

-- A merge starts from the last revision that both sides had, and needs its whole state.
ALTER TABLE sync_revisions ADD COLUMN retired INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sync_revisions ADD COLUMN successor TEXT;
-- JSON: the numbers of the revisions that it was made from.
ALTER TABLE sync_revisions ADD COLUMN parents TEXT NOT NULL DEFAULT '[]';

-- Format 5 kept only the present state. The later revisions' reasons tell what it was before.
UPDATE sync_revisions AS s SET
    parents = json_array(number - 1),
    retired = coalesce(
        (SELECT reason GLOB 'restored*' FROM note_revisions r
            WHERE r.note_id = s.note_id AND r.number > s.number
                AND (reason GLOB 'retired*' OR reason GLOB 'restored*') ORDER BY r.number LIMIT 1),
        (SELECT retired FROM notes WHERE id = s.note_id)
    ),
    successor = (
        SELECT coalesce(
            (SELECT uuid FROM notes WHERE id = n.superseded_by),
            (SELECT uuid FROM sync_successors WHERE note_id = n.id)
        ) FROM notes n WHERE id = s.note_id AND NOT EXISTS (
            SELECT 1 FROM note_revisions r
            WHERE r.note_id = n.id AND r.number > s.number AND reason GLOB 'superseded*'
        )
    );
-- A revision now gets its author when it is sent, and not only when it comes back.
UPDATE sync_revisions SET author = (
    SELECT substr(value, instr(value, ' ') + 1) FROM facts WHERE name = 'sync_identity'
) WHERE sent AND author IS NULL;

-- Revisions that a note here has grown from, but that this machine never had or has erased.
CREATE TABLE sync_ancestors (
    note_id INTEGER NOT NULL REFERENCES notes ON DELETE CASCADE,
    stamp TEXT NOT NULL,
    clock INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (note_id, stamp)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER sync_revision_erased AFTER DELETE ON sync_revisions BEGIN
    INSERT INTO sync_ancestors SELECT id, old.stamp, old.clock FROM notes WHERE id = old.note_id
    ON CONFLICT DO NOTHING;
END;
