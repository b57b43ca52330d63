"""Builds the records of Gemini CLI's log."""

from hashlib import sha256

HEADER = {"sessionId": "g-1", "projectHash": sha256(b"/srv/kiln").hexdigest(), "kind": "main"}
LOG = ".gemini/tmp/kiln/chats/session-2026-05-01T10-00-abcd1234.jsonl"


def message(id, type, content, **more):
    return {"id": id, "timestamp": "2026-05-01T10:00:00Z", "type": type, "content": content} | more


def call(name, args, **response):
    result = [{"functionResponse": {"id": "c1", "response": response}}] if response else None
    return {"id": "c1", "name": name, "args": args, "status": "success", "result": result}
