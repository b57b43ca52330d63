"""What holds for any transcript, however it arrives."""

import asyncio
import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.sources.base import Message
from crystal_mcp.store import documents, passages
from crystal_mcp.store.db import column, connect
from crystal_mcp.store.messages import Merge
from crystal_mcp.store.rows import to_row
from tests.helpers.related import item, parts
from tests.helpers.stored import contents, fresh_import, texts

WORDS = st.sampled_from(["yes", "flushBacklog", "舍入规则", "A longer sentence. " * 20, "a.py\n"])
TEXT = st.lists(WORDS, min_size=1, max_size=4).map(" ".join)
STEPS = st.lists(
    st.tuples(st.sampled_from(["user", "reply", "shell", "edit", "title", "rewind"]), TEXT),
    min_size=3,
    max_size=20,
)


def play(session, steps):
    is_claude, turns = isinstance(session, ClaudeSession), []
    session.user("Hello").reply("Hi")
    for step, text in steps:
        if step == "user":
            turns.append(session.last if is_claude else None)
        if step in ("user", "reply") or (step == "title" and is_claude):
            getattr(session, step)(text)
        elif step == "shell":
            session.shell("make", text, len(text) % 2)
        elif step == "edit":
            session.edit("a.py", "old", text)
        elif step == "rewind" and turns:
            session.last = turns.pop()
            if not is_claude:
                session.line("event_msg", type="thread_rolled_back", num_turns=1)


@settings(max_examples=20, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([ClaudeSession, CodexSession]), STEPS, st.data())
def test_any_split_into_appends_gives_the_store_of_one_read(writer, steps, data):
    with TemporaryDirectory() as name:
        folder = Path(name)
        play(session := writer(folder), steps)
        whole = session.path.read_bytes()
        expected = asyncio.run(fresh_import(folder / "once", session.path))
        session.path.write_bytes(b"")
        start = whole.index(b"Hi")  # enough to tell whose file it is
        cuts = sorted(data.draw(st.sets(st.integers(start, len(whole)), min_size=1, max_size=6)))
        for cut in [*cuts, len(whole)]:
            session.append(whole[session.path.stat().st_size : cut])
            asyncio.run(fresh_import(folder / "pieces", session.path))
        assert contents(folder / "pieces") == expected


def mutations(value):
    """Copies of a JSON value, each with one part removed or of another type."""
    yield from (None, True, -1, 10**30, 0.5, "", "\0", [], [None], {}, {"type": []})
    if isinstance(value, dict):
        for key, child in value.items():
            yield {name: other for name, other in value.items() if name != key}
            yield from (value | {key: changed} for changed in mutations(child))
    elif isinstance(value, list) and value:
        yield from ([changed, *value[1:]] for changed in mutations(value[0]))


def claude_code(home):
    session = ClaudeSession(home).user("Hi").shell("ls", "a", 1).edit("a", "b", "c").title("T")
    session.write({"type": "queue-operation", "operation": "enqueue", "content": "More"})
    return session.line("attachment", attachment={"type": "queued_command", "prompt": "More"})


def codex(home):
    git = {"branch": "main", "repository_url": "git@example.com:a/b"}
    session = CodexSession(home, git=git).user("Hi").shell("ls", "a", 1)
    return session.line("event_msg", type="thread_rolled_back", num_turns=1)


def paginated_codex(home):
    session = CodexSession(home, history_mode="paginated")
    item(session, "UserMessage", content=parts("Hi"))
    item(session, "CommandExecution", command=["ls"], aggregated_output="a", exit_code=1)
    item(session, "FileChange", changes={"a": {"type": "add", "content": "b"}})
    return item(session, "McpToolCall", server="s", arguments={}, result={"content": parts("a")})


@pytest.mark.parametrize("write", [claude_code, codex, paginated_codex])
async def test_no_field_of_any_type_costs_more_than_its_record(crystal, home, write):
    session = write(home)
    for line in session.path.read_bytes().splitlines():
        for record in mutations(json.loads(line)):
            session.write(record)
    if write is paginated_codex:
        session.line("session_meta", id=session.id, history_mode="paginated")
        item(session, "UserMessage", content=parts("The end"))
    else:
        session.user("The end")
    report = await crystal.import_conversations()
    assert report.problems == [] and report.skipped_records["damaged record"] > 100
    assert (await texts(crystal, session.id))[-1] == "The end"
    assert (await crystal.conversation(session.id)).first_message_at > "2026"


READING = st.lists(
    st.tuples(st.integers(0, 12), st.sampled_from("abcdef")), max_size=10, unique_by=lambda m: m[0]
)


@settings(max_examples=200)
@given(st.lists(READING, min_size=1, max_size=3), st.integers(1, 10))
def test_rewrites_lose_no_text_and_reading_again_adds_none(db, readings, batch):
    id, length = documents.create(db), 0

    def read(messages):
        nonlocal length
        merge = Merge(db, id, length, 0, reparsed=False)
        rows = [to_row(Message(str(key), "user", text)) for key, text in messages]
        for first in range(0, len(rows), batch):
            merge.add(rows[first : first + batch])
        length = merge.length
        return column(db, "SELECT body FROM messages WHERE session_id = ? ORDER BY id", id)

    before = []
    for messages in readings:
        after = read(messages)
        remaining = iter(after)
        assert all(text in remaining for text in before)
        assert all(
            after.count(text) >= [t for _, t in messages].count(text) for _, text in messages
        )
        assert (before := read(messages)) == after


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    db = connect(tmp_path_factory.mktemp("store"))
    db.execute("BEGIN")
    yield db
    db.close()


@given(st.lists(TEXT, max_size=8))
def test_passages_cover_all_text_and_are_the_same_from_any_start(messages):
    numbered = list(enumerate(messages))
    cut = [passage for passage, _ in passages.cut(numbered)]
    pieces = [piece for passage in cut for piece in passage.pieces(dict(numbered)).values()]
    assert "".join(pieces) == "".join(messages)
    for index, passage in enumerate(cut):
        assert [p for p, _ in passages.cut(numbered[passage.first :], passage.start)] == cut[index:]
