-- Prompts are a few among the messages, and proposing rules reads nothing else.
CREATE INDEX typed_messages ON messages (id) WHERE role = 'user' AND hidden IS NULL;

-- Proposed rules that the user has accepted or dismissed. Only hashes are kept, by which the same
-- wish is known when it has been made again.
CREATE TABLE settled_proposals (
    project_key TEXT NOT NULL,              -- empty for a rule of every project
    id TEXT NOT NULL,
    wishes TEXT NOT NULL,                   -- JSON: a hash of each wording
    subject TEXT NOT NULL,                  -- JSON: a hash of each term that they share
    is_accepted INTEGER NOT NULL,
    PRIMARY KEY (project_key, id)
) STRICT, WITHOUT ROWID;
