"""Writes a session in each generation of OpenCode's storage."""

from contextlib import closing

import apsw

from tests.helpers.histories import (
    DECOY,
    as_json,
    write,
)

ROOT = ".local/share/opencode"
START = 1_780_000_000_000
SESSION = "(id PRIMARY KEY, parent_id, directory, title, time_updated)"
SCHEMA = f"""
    CREATE TABLE IF NOT EXISTS session {SESSION};
    CREATE TABLE IF NOT EXISTS session_v2 {SESSION};
    CREATE TABLE IF NOT EXISTS message
        (id PRIMARY KEY, session_id, time_created, time_updated, data);
    CREATE TABLE IF NOT EXISTS part (id PRIMARY KEY, message_id, session_id, time_updated, data);
    CREATE TABLE IF NOT EXISTS session_message
        (id PRIMARY KEY, session_id, type, seq, time_created, time_updated, data);
    CREATE TABLE IF NOT EXISTS credential AS SELECT '{DECOY}' AS value;
    CREATE TABLE IF NOT EXISTS account AS SELECT '{DECOY}' AS access_token;
"""


def database(home):
    (home / ROOT).mkdir(parents=True, exist_ok=True)
    db = apsw.Connection(str(home / ROOT / "opencode.db"))
    db.pragma("synchronous", "off")
    db.pragma("journal_mode", "wal")
    db.execute(SCHEMA)
    return closing(db)


def put(db, table, *values):
    db.execute(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", values)


def as_files(home, id, messages, parent=None, updated=START):
    storage = home / ROOT / "storage"
    header = {"parentID": parent, "directory": "/srv/kiln", "title": "Kiln"}
    write(storage / f"session/kiln/{id}.json", header | {"time": {"updated": updated}})
    for n, (role, *parts) in enumerate(messages):
        name = f"msg_{id}{n}"
        write(storage / f"message/{id}/{name}.json", {"role": role, "time": {"created": START + n}})
        for index, part in enumerate(parts):
            write(storage / f"part/{name}/prt_{id}{n}{index}.json", part)


def as_v1(home, id, messages, parent=None, updated=START):
    with database(home) as db:
        put(db, "session", id, parent, "/srv/kiln", "Kiln", updated)
        for n, (role, *parts) in enumerate(messages):
            put(db, "message", f"msg_{id}{n}", id, START + n, START, as_json({"role": role}))
            for index, part in enumerate(parts):
                put(db, "part", f"prt_{id}{n}{index}", f"msg_{id}{n}", id, START, as_json(part))


def as_v2(home, id, messages, parent=None, updated=START):
    with database(home) as db:
        put(db, "session_v2", id, parent, "/srv/kiln", "Kiln", updated)
        for n, (role, *parts) in enumerate(messages):
            data = (
                parts[0] if role == "user" else f'{{"content":[{",".join(map(as_json, parts))}]}}'
            )
            put(db, "session_message", f"msg_{id}{n}", id, role, n, START + n, START, as_json(data))


def text(words, **more):
    return {"type": "text", "text": words} | more


def tool(name, input, **state):
    return {"type": "tool", "tool": name, "state": {"status": "completed", "input": input} | state}


LAYOUTS = (as_files, as_v1, as_v2)
PROMPT = ("user", text('"Why is the \\"kiln\\" cold?"'))
