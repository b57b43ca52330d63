-- Derived. The commits and pull requests that a session made, as opposed to those that it only saw.
CREATE TABLE commits (
    session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,              -- of the output that names it
    hash TEXT NOT NULL,                     -- as short as git printed it
    subject TEXT NOT NULL,
    is_inferred INTEGER NOT NULL,           -- it was the new head after a commit that printed none
    PRIMARY KEY (session_id, position, hash)
) STRICT, WITHOUT ROWID;
CREATE INDEX commits_by_hash ON commits (hash);

CREATE TABLE pull_requests (
    session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,
    number INTEGER NOT NULL,
    url TEXT NOT NULL,
    PRIMARY KEY (session_id, position, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX pull_requests_by_number ON pull_requests (number);

-- Derived. Each program that a session ran, where the transcript tells how that went.
CREATE TABLE command_runs (
    session_id INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    position INTEGER NOT NULL,              -- of its output
    command TEXT NOT NULL,                  -- as it would be typed in the session's folder
    passed INTEGER NOT NULL,
    PRIMARY KEY (session_id, position, command)
) STRICT, WITHOUT ROWID;
