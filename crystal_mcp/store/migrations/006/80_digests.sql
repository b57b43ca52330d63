-- Derived. Which words of a conversation say what it is about. No text is copied.
CREATE TABLE topics (
    session_id INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    message_id INTEGER NOT NULL,            -- after a handoff, one of the earlier conversation
    start INTEGER NOT NULL,                 -- in characters
    stop INTEGER NOT NULL,
    is_vague INTEGER NOT NULL               -- such as "fix the tests", so the branch is added
) STRICT;

-- When the hook told each item, and the message that it came from.
ALTER TABLE told ADD COLUMN moment TEXT;
ALTER TABLE told ADD COLUMN source_id INTEGER REFERENCES sessions ON DELETE CASCADE;
ALTER TABLE told ADD COLUMN position INTEGER;
CREATE INDEX told_by_source ON told (source_id) WHERE source_id IS NOT NULL;
