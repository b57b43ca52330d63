"""Builds the conversations and zips of a ChatGPT or Claude.ai export."""

import io
from datetime import UTC, datetime
from zipfile import ZIP_DEFLATED, ZipFile

from tests.helpers.histories import as_json

START = 1_780_000_000


def chatgpt(id, *texts, updated=0, title="Kiln"):
    """Prompts and replies in turn. A text's start is its id, and a dict is a message's fields."""
    mapping, parent = {"root": {"message": None, "parent": None}}, "root"
    for n, text in enumerate(texts):
        message = {"author": {"role": ("user", "assistant")[n % 2]}, "create_time": START + n}
        node = f"{n}-{str(text)[:20]}"
        if isinstance(text, str):
            text = {"content": {"content_type": "text", "parts": [text]}}
        mapping[node], parent = {"parent": parent, "message": message | text}, node
    times = {"create_time": START, "update_time": START + updated}
    return {"id": id, "title": title, **times, "current_node": parent, "mapping": mapping}


def claude(id, *texts, updated=0, title="Kiln"):
    messages, parent = [], "00000000-0000-4000-8000-000000000000"
    for n, text in enumerate(texts):
        message = {"uuid": f"{n}-{str(text)[:20]}", "sender": ("human", "assistant")[n % 2]}
        if isinstance(text, str):
            text = {"text": "", "content": [{"type": "text", "text": text}]}
        messages.append(message | {"created_at": _iso(n), "parent_message_uuid": parent} | text)
        parent = message["uuid"]
    return {"uuid": id, "name": title, "updated_at": _iso(updated), "chat_messages": messages}


def zipped(files, compression=ZIP_DEFLATED):
    packed = io.BytesIO()
    with ZipFile(packed, "w", compression) as archive:
        for name, content in files.items():
            archive.writestr(name, content if isinstance(content, bytes) else as_json(content))
    return packed.getvalue()


def _iso(seconds):
    return datetime.fromtimestamp(START + seconds, UTC).isoformat()
