-- The subject of a 'forgotten text' is a salted hash, which only its author's machines can read.
ALTER TABLE crystal.entries DROP CONSTRAINT entries_kind_check, ADD CHECK (kind IN (
    'note', 'relation', 'conversation', 'withdrawn',
    'forgotten note', 'forgotten conversation', 'forgotten text'
));

CREATE FUNCTION crystal.only_masks(old text, new text) RETURNS boolean LANGUAGE sql IMMUTABLE
RETURN old IS NOT DISTINCT FROM new OR old LIKE replace(
    regexp_replace(new, '([\\%_])', '\\\1', 'g'), '[REDACTED:forgotten]', '%'
);

-- Takes a leaked string out of an entry that the caller wrote or owns, and publishes it again.
-- An owner can take words out of a teammate's edit, but cannot put any in.
CREATE FUNCTION crystal.mask(
    whose text, what text, which_kind text, which_part text, seen bigint,
    masked_body text, masked_evidence text
) RETURNS void LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    UPDATE crystal.entries
    SET body = masked_body, reader = reader,
        evidence = CASE WHEN evidence IS NOT NULL THEN masked_evidence END
    WHERE (owner, subject, kind, part, position) = (whose, what, which_kind, which_part, seen)
        AND kind IN ('note', 'relation', 'conversation')
        AND (author = session_user OR owner = session_user
            AND crystal.only_masks(body, masked_body)
            AND crystal.only_masks(evidence, masked_evidence));
    -- Its relations follow it, so that a reader never meets one before its ends.
    UPDATE crystal.entries SET reader = reader
    WHERE kind = 'relation' AND which_kind = 'note'
        AND ((owner, subject) = (whose, what) OR (target_owner, target) = (whose, what))
        AND EXISTS (
            SELECT FROM crystal.entries note WHERE session_user IN (note.author, note.owner)
                AND (note.owner, note.subject, note.kind) = (whose, what, 'note')
        );
END;
