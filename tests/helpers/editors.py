"""Writes the files of Cursor, VS Code and Trae, and reads back what was imported."""

import asyncio
import hashlib
import json
from contextlib import asynccontextmanager, closing

import apsw

from crystal_mcp.interfaces.leader.watcher import Watcher

AT = 1_780_000_000_000
DECOY = "DECOY-NOT-A-REAL-TOKEN"


def user(home, app):
    return home / ".config" / app / "User"


def write(path, value):
    """Text as it is, a list as JSON Lines if the name says so, and the rest as JSON."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".jsonl" and isinstance(value, list):
        value = "".join(encoded(line) + "\n" for line in value)
    path.write_text(encoded(value), "utf-8")
    return path


def encoded(value):
    return value if isinstance(value, str) else json.dumps(value)


def put(database, rows, table="ItemTable"):
    """`database` is a path, or a connection that stands for the running editor."""
    if not isinstance(database, apsw.Connection):
        database.parent.mkdir(parents=True, exist_ok=True)
        with closing(apsw.Connection(str(database))) as db:
            db.pragma("synchronous", "off")
            put(db, rows, table)
        return database
    with database:
        columns = "key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB"
        database.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
        for key, value in rows.items():
            cell = value if value is None or isinstance(value, bytes) else encoded(value)
            database.execute(f"INSERT INTO {table} VALUES (?, ?)", (key, cell))
    return database


def window(home, app, folder="file:///work/app", id="w1", kind="folder"):
    return write(
        user(home, app) / "workspaceStorage" / id / "workspace.json", {kind: folder}
    ).parent


def cursor_state(home):
    return user(home, "Cursor") / "globalStorage/state.vscdb"


def bubble(id, kind, text, **more):
    return {"bubbleId": id, "type": kind, "text": text, **more}


def exchange(number, prompt, reply):
    return [bubble(f"u{number}", 1, prompt), bubble(f"a{number}", 2, reply)]


def composer_rows(id, bubbles, **more):
    headers = [{"bubbleId": b["bubbleId"], "type": b["type"]} for b in bubbles]
    rows = {f"bubbleId:{id}:{b['bubbleId']}": b for b in reversed(bubbles)}
    composer = {"createdAt": AT, "text": "unsent draft", "fullConversationHeadersOnly": headers}
    return rows | {f"composerData:{id}": composer | more}


def composer(database, id, bubbles, **more):
    return put(database, composer_rows(id, bubbles, **more), "cursorDiskKV")


def transcript_lines(prompt, reply):
    return [
        {"role": role, "message": {"content": [{"type": "text", "text": text}]}}
        for role, text in [("user", f"<user_query>\n{prompt}\n</user_query>"), ("assistant", reply)]
    ]


def transcript(home, id, lines, slug="work-app"):
    return write(home / f".cursor/projects/{slug}/agent-transcripts/{id}/{id}.jsonl", lines)


def agent_store(home, id, messages):
    blobs = [m if isinstance(m, bytes) else encoded(m).encode() for m in messages]
    other_fields = b"\x10\x96\x01\x1a\x02hi\x25\0\0\0\0"
    root = other_fields + b"".join(b"\n\x20" + hashlib.sha256(blob).digest() for blob in blobs)
    meta = {"latestRootBlobId": hashlib.sha256(root).hexdigest(), "createdAt": AT}
    path = put(
        home / f".cursor/chats/0f/{id}/store.db", {"0": encoded(meta).encode().hex()}, "meta"
    )
    with closing(apsw.Connection(str(path))) as db, db:
        db.execute("CREATE TABLE IF NOT EXISTS blobs (id TEXT PRIMARY KEY, data BLOB)")
        for blob in [*blobs, root, b'{"role":"user","content":"an old root had this"}']:
            db.execute("REPLACE INTO blobs VALUES (?, ?)", (hashlib.sha256(blob).hexdigest(), blob))
    return path


def agent_messages(prompt, reply):
    return [{"role": line["role"], **line["message"]} for line in transcript_lines(prompt, reply)]


def request(number, prompt, *parts, **more):
    response = [{"value": part} if isinstance(part, str) else part for part in parts]
    sent = {"requestId": f"r{number}", "timestamp": AT + number, "message": {"text": prompt}}
    return sent | {"response": response, **more}


def copilot_session(id, *requests):
    return {"responderUsername": "GitHub Copilot", "sessionId": id, "requests": list(requests)}


def event(kind, **data):
    return {"type": kind, "data": data, "timestamp": "2026-05-11T10:00:00Z"}


def trae_turn(number, prompt, reply, **more):
    turn = {"turnId": f"t{number}", "turnIndex": number, "timestamp": AT + number}
    return [
        turn | {"role": "user", "content": prompt},
        turn | {"role": "assistant", "content": reply, **more},
    ]


async def said(crystal, id):
    messages = (await crystal.conversation(id)).messages
    return [(message.type, message.thinking or message.content) for message in messages]


async def texts(crystal, id):
    return [text for _, text in await said(crystal, id)]


async def listing(crystal):
    return {item.id: item.cwd for item in (await crystal.conversations()).items}


async def found(crystal, query):
    return [hit.conversation_id for hit in (await crystal.search(query)).hits]


async def found_in_time(crystal, query):
    while not (ids := await found(crystal, query)):
        await asyncio.sleep(0.02)
    return ids


@asynccontextmanager
async def watching(crystal):
    watcher = Watcher(crystal)
    task = asyncio.create_task(watcher.run())
    try:
        async with asyncio.timeout(30):
            await watcher.caught_up.wait()
            yield
    finally:
        task.cancel()
        await asyncio.wait([task])
