"""Sessions that repeat or belong to another: forks and subagents."""

from copy import copy
from uuid import uuid4

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession


def fork(session, home):
    if isinstance(session, CodexSession):
        return CodexSession(home).append(session.path.read_bytes())
    twin = copy(session)
    twin.id = str(uuid4())
    twin.path = session.path.with_stem(twin.id)
    return twin.append(session.path.read_bytes())


def subagent_of(session, home, path):
    agent = ClaudeSession(home, session.id)
    agent.path = session.path.parent / path
    agent.path.parent.mkdir(parents=True, exist_ok=True)
    return agent


def item(session, type, ordinal=1, **fields):
    payload = {"type": "item_completed", "item": {"type": type, **fields}}
    line = {"timestamp": session.tick(), "ordinal": ordinal, "type": "event_msg"}
    return session.write(line | {"payload": payload})


def parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def spawned_by(parent):
    return {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
