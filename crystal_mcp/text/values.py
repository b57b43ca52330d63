"""Takes what it can from JSON values whose shape no one promised."""

import json
import re
from typing import Any

import msgspec

Record = dict[str, Any]

_ANYTHING = msgspec.json.Decoder()
_SURROGATE = re.compile("[\ud800-\udfff]")


def dig(value: object, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def mapping(value: object) -> Record:
    return value if isinstance(value, dict) else {}


def as_text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.encode(value).decode()


def text_of_parts(content: object) -> str:
    """The text of a string, or of a list of content blocks, less images and other media."""
    if not isinstance(content, list):
        return as_text(content)
    parts = (part.get("text") if isinstance(part, dict) else part for part in content)
    return "\n".join(filter(None, map(as_text, parts)))


def decoded(value: object) -> Any:
    """The object or list that a string holds as JSON. Anything else comes back as it is."""
    if not isinstance(value, str) or not value.startswith(("{", "[")):
        return value
    try:
        return msgspec.json.decode(value)
    except (ValueError, RecursionError):
        try:
            return msgspec.json.decode(repaired(json.loads(value, strict=False)))
        except (ValueError, RecursionError):
            return value


def loaded(data: bytes | None, decoder: msgspec.json.Decoder[Any] = _ANYTHING) -> Any:
    """The value of some JSON. Damaged JSON comes back as a string."""
    if data is None:
        return None
    try:
        return decoder.decode(data)
    except (ValueError, RecursionError):
        return decoded(data.decode("utf-8-sig", "replace").strip())


def repaired(value: object) -> str:
    """JSON that a strict decoder accepts, for a value that only a lenient one could read."""
    return well_formed(json.dumps(value, ensure_ascii=False))


def well_formed(text: str) -> str:
    """`text` without the lone surrogates that UTF-8, and so SQLite, cannot hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
