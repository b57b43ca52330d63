"""How ids and message bodies are written in the store."""

import threading

import zstandard
from apsw import CorruptError

POSITION_BITS = 24
LAST_POSITION = (1 << POSITION_BITS) - 1
SMALLEST_COMPRESSED = 200


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=3).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def row_id(document: int, position: int) -> int:
    return document << POSITION_BITS | position


def split_id(row: int) -> tuple[int, int]:
    return row >> POSITION_BITS, row & LAST_POSITION


def span(document: int, first: int = 0, last: int = LAST_POSITION) -> tuple[int, int]:
    """The bounds for `id BETWEEN ? AND ?` that select a document's rows."""
    return row_id(document, first), row_id(document, last)


def pack(text: str, utf8: bytes) -> str | bytes:
    return text if len(utf8) < SMALLEST_COMPRESSED else _codecs.compress(utf8)


def unpack(body: str | bytes) -> str:
    return body if isinstance(body, str) else unpack_utf8(body).decode()


def unpack_utf8(body: str | bytes) -> bytes:
    try:
        return body.encode() if isinstance(body, str) else _codecs.decompress(body)
    except zstandard.ZstdError:
        raise CorruptError("a message is garbled") from None
