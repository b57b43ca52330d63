-- The time of the newest complete copy that was read, so that an older export cannot undo it.
ALTER TABLE sessions ADD COLUMN as_of INTEGER;
