-- A member is a login role with USAGE on this schema, which is the gate to every grant below.
CREATE SCHEMA crystal;

-- The collation of role names. With another, a comparison to one could not use an index.
CREATE DOMAIN crystal.key AS text COLLATE "C";

CREATE TABLE crystal.about (id uuid NOT NULL DEFAULT gen_random_uuid(), version integer NOT NULL);
INSERT INTO crystal.about (version) VALUES (2);

CREATE TABLE crystal.choices (
    member crystal.key NOT NULL,
    project crystal.key NOT NULL,
    name text NOT NULL,
    audience text NOT NULL CHECK (audience IN ('nobody', 'private', 'team')),
    conversations boolean NOT NULL CHECK (audience = 'private' OR NOT conversations),
    version uuid NOT NULL DEFAULT gen_random_uuid(),
    PRIMARY KEY (member, project)
);

CREATE TABLE crystal.entries (
    position bigint,                        -- given at commit
    author crystal.key NOT NULL DEFAULT session_user,
    reader crystal.key NOT NULL,            -- one member, or '' for the team
    kind crystal.key NOT NULL CHECK (kind IN (
        'note', 'relation', 'conversation', 'withdrawn', 'forgotten note', 'forgotten conversation',
        'forgotten text'                    -- its subject is a salted hash, for its author alone
    )),
    owner crystal.key NOT NULL DEFAULT session_user,
    subject crystal.key NOT NULL,           -- one of the owner's notes, sessions or projects
    part crystal.key NOT NULL DEFAULT '',   -- a revision, a state of a link, or a run of messages
    project crystal.key NOT NULL DEFAULT '',
    target_owner crystal.key,               -- the other end of a relation
    target crystal.key,
    target_project crystal.key,
    body text NOT NULL DEFAULT '',          -- JSON; jsonb would refuse a NUL in tool output
    evidence text,                          -- quotes, which are kept only beside conversations
    PRIMARY KEY (owner, subject, kind, part)
);
CREATE INDEX entries_in_order ON crystal.entries (reader, position) WHERE position IS NOT NULL;
CREATE INDEX entries_by_target ON crystal.entries (target_owner, target) WHERE target IS NOT NULL;

-- A client that misses a commit it once saw knows that the server was restored or failed over.
CREATE TABLE crystal.commits (
    position bigint PRIMARY KEY,
    id uuid NOT NULL UNIQUE DEFAULT gen_random_uuid()
);
CREATE SEQUENCE crystal.positions;

ALTER TABLE crystal.entries ENABLE ROW LEVEL SECURITY;
CREATE POLICY own_and_team ON crystal.entries FOR SELECT USING (reader IN ('', session_user::text));
CREATE POLICY as_oneself ON crystal.entries FOR INSERT WITH CHECK (author = session_user);
ALTER TABLE crystal.choices ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON crystal.choices FOR SELECT USING (member = session_user);

GRANT SELECT ON crystal.about, crystal.choices, crystal.entries, crystal.commits TO PUBLIC;
GRANT INSERT (
    kind, owner, subject, part, project, target_owner, target, target_project, body, evidence
) ON crystal.entries TO PUBLIC;

CREATE FUNCTION crystal.audience(text, text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce(
        (SELECT audience FROM crystal.choices WHERE (member, project) = ($1, $2)), 'nobody'
    );
END $$;

CREATE FUNCTION crystal.reader_of(entry crystal.entries) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE
        WHEN crystal.audience(entry.owner, entry.project) = 'team' AND (
            entry.target IS NULL
            OR crystal.audience(entry.target_owner, entry.target_project) = 'team'
        ) THEN ''
        WHEN entry.owner != entry.target_owner THEN entry.author
        ELSE entry.owner
    END;
END $$;

-- Additions share an owner's lock and erasures take it whole, so nothing slips past an erasure.
CREATE FUNCTION crystal.lock_of(owner text) RETURNS bigint LANGUAGE sql IMMUTABLE
RETURN hashtextextended('crystal ' || owner, 0);

-- Whether the caller may add to a note or a conversation.
CREATE FUNCTION crystal.is_open(whose text, what text, within text, must_exist boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(crystal.lock_of(whose));
    IF whose != session_user THEN
        RETURN crystal.audience(session_user, within) = 'team' AND EXISTS (
            SELECT FROM crystal.entries
            WHERE (owner, subject, kind, project, reader) = (whose, what, 'note', within, '')
        );
    END IF;
    RETURN crystal.audience(whose, within) != 'nobody' AND (
        SELECT (count(*) > 0 OR NOT must_exist) AND count(*) FILTER (WHERE kind ^@ 'forgotten') = 0
        FROM crystal.entries WHERE (owner, subject) = (whose, what)
            AND (kind = 'note' OR kind ^@ 'forgotten' AND author = whose)
    );
END $$;

-- What comes too late is dropped without an error, since an offline machine could not know.
CREATE FUNCTION crystal.admit() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    with_conversations boolean;
BEGIN
    IF new.kind != 'relation' THEN
        new.target_owner := NULL; new.target := NULL; new.target_project := NULL;
    END IF;
    IF new.kind = 'withdrawn' THEN
        new.owner := session_user; new.reader := ''; new.body := gen_random_uuid();
    ELSIF new.kind ^@ 'forgotten' THEN
        new.part := session_user; new.reader := session_user;
        IF new.owner = session_user THEN
            PERFORM pg_advisory_xact_lock(crystal.lock_of(new.owner));
            WITH erased AS (
                DELETE FROM crystal.entries WHERE (owner, subject) = (new.owner, new.subject)
                    AND kind IN ('note', 'relation', 'conversation')
                    AND (kind = 'conversation') = (new.kind = 'forgotten conversation')
                RETURNING reader
            ) SELECT CASE WHEN bool_or(reader = '') THEN '' ELSE new.reader END
            INTO new.reader FROM erased;
            DELETE FROM crystal.entries WHERE (target_owner, target) = (new.owner, new.subject);
            IF new.kind = 'forgotten conversation' THEN
                UPDATE crystal.entries SET evidence = NULL
                WHERE owner = new.owner AND strpos(evidence, new.subject) > 0;
            END IF;
        END IF;
    ELSE
        IF crystal.is_open(new.owner, new.subject, new.project, new.kind = 'relation') IS NOT TRUE
            OR new.kind = 'relation'
            AND crystal.is_open(new.target_owner, new.target, new.target_project, true) IS NOT TRUE
        THEN
            RETURN NULL;
        END IF;
        IF new.kind = 'conversation' OR new.evidence IS NOT NULL THEN
            SELECT conversations INTO with_conversations FROM crystal.choices
            WHERE (member, project) = (new.owner, new.project);
        END IF;
        IF with_conversations IS NOT TRUE THEN
            IF new.kind = 'conversation' THEN
                RETURN NULL;
            END IF;
            new.evidence := NULL;
        END IF;
        new.reader := crystal.reader_of(new);
    END IF;
    IF new.kind IN ('conversation', 'withdrawn') THEN
        DELETE FROM crystal.entries
        WHERE (owner, subject, kind, part) = (new.owner, new.subject, new.kind, new.part);
    END IF;
    RETURN new;
END $$;
CREATE TRIGGER admit BEFORE INSERT ON crystal.entries FOR EACH ROW EXECUTE FUNCTION crystal.admit();

-- Positions are given at commit, under a lock that lasts until the commit is visible. So they
-- appear in order, and a transaction that stays open neither is missed nor holds others up.
CREATE FUNCTION crystal.publish() RETURNS trigger LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(crystal.lock_of(''));
    IF current_setting('crystal.committing', true) IS DISTINCT FROM 'on' THEN
        PERFORM set_config('crystal.committing', 'on', true);
        INSERT INTO crystal.commits (position) VALUES (nextval('crystal.positions'));
    END IF;
    UPDATE crystal.entries SET position = nextval('crystal.positions')
    WHERE (owner, subject, kind, part) = (new.owner, new.subject, new.kind, new.part);
    PERFORM pg_notify(crystal.channel(new.reader), '');
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER publish AFTER INSERT OR UPDATE OF reader ON crystal.entries
DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION crystal.publish();

CREATE FUNCTION crystal.channel(reader text) RETURNS text LANGUAGE sql IMMUTABLE
RETURN 'crystal_' || to_hex(crystal.lock_of(reader));

CREATE FUNCTION crystal.choose(key text, called text, wanted text, with_conversations boolean)
RETURNS void LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET enable_bitmapscan = on AS $$
DECLARE
    me text := session_user;
    moving text;
BEGIN
    PERFORM pg_advisory_xact_lock(crystal.lock_of(me));
    IF crystal.audience(me, key) = 'team' AND wanted != 'team' THEN
        INSERT INTO crystal.entries (kind, subject) VALUES ('withdrawn', key);
    END IF;
    INSERT INTO crystal.choices VALUES (me, key, called, wanted, with_conversations)
    ON CONFLICT (member, project) DO UPDATE SET (name, audience, conversations, version)
        = (excluded.name, excluded.audience, excluded.conversations, excluded.version);

    DELETE FROM crystal.entries
    WHERE ((owner, project) = (me, key) OR (target_owner, target_project) = (me, key)
            AND target IS NOT NULL)
        AND (kind = 'conversation' AND NOT with_conversations
            OR kind IN ('note', 'relation') AND wanted = 'nobody');
    UPDATE crystal.entries SET evidence = NULL
    WHERE (owner, project) = (me, key) AND evidence IS NOT NULL AND NOT with_conversations;
    -- Notes first, so that a reader never meets a relation before its ends.
    FOREACH moving IN ARRAY ARRAY['note', 'relation'] LOOP
        UPDATE crystal.entries entry SET reader = crystal.reader_of(entry)
        WHERE kind = moving AND ((owner, project) = (me, key)
            OR (target_owner, target_project) = (me, key) AND target IS NOT NULL);
    END LOOP;
    -- Even if no entry moved, so that a client notices when the server loses the choice.
    PERFORM pg_advisory_xact_lock(crystal.lock_of(''));
    INSERT INTO crystal.commits (position) VALUES (nextval('crystal.positions'));
    PERFORM pg_notify(crystal.channel(me), '');
END $$;

REVOKE EXECUTE ON FUNCTION crystal.admit, crystal.publish FROM PUBLIC;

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
