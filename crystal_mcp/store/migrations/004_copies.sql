-- The time of the newest complete copy that was read, so that an older export cannot undo it.
ALTER TABLE sessions ADD COLUMN as_of INTEGER;

-- The mean of a document's vectors: what it is about as a whole. Derived.
CREATE TABLE centres (
    document_id INTEGER PRIMARY KEY REFERENCES documents ON DELETE CASCADE,
    vector BLOB NOT NULL
) STRICT;
