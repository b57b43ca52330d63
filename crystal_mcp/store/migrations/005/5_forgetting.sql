-- What is left to do before erased text is out of the files too. A row commits together with the
-- erasure, and takes a new number if more is erased while its step runs.
CREATE TABLE unscrubbed (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    step TEXT NOT NULL UNIQUE
) STRICT;
INSERT INTO unscrubbed (step) SELECT value FROM json_each('["indexes", "pages", "logs"]')
WHERE EXISTS (SELECT 1 FROM tombstones WHERE kind IN ('note', 'conversation'));

-- Calls to crystal and their results, which repeat the text of notes.
CREATE INDEX own_messages ON messages (id) WHERE action = 'memory';
