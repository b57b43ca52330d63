"""Takes the conversations out of a JSON file one at a time, however large the file is.

Each is read by `json`, which accepts the half emoji and raw control characters that chats
contain. The incremental parsers give up on the rest of the file at the first of those.
"""

import io
import json
import re
from collections.abc import Iterator
from typing import IO, Any

import msgspec

from crystal_mcp.errors import InvalidInput
from crystal_mcp.text.values import dig, repaired

CHUNK = 1 << 20
LONGEST_CONVERSATION = 128 << 20

_LIST = re.compile(r'\s*(?:\{\s*"conversations"\s*:\s*)?\[')
_SEPARATOR = re.compile(r"[\s,]*")
_DECODER = json.JSONDecoder(strict=False)
# An error this near the end of the text may only be a number, word or escape cut in two.
_LONGEST_TOKEN = 32


def conversations(file: IO[bytes]) -> Iterator[tuple[Any, int]]:
    """Each value in the file's list, with its length in characters."""
    with io.TextIOWrapper(file, "utf-8-sig", "replace", newline="") as text:
        window = _Window(text)
        opening = _LIST.match(window.text)
        if opening:
            window.position = opening.end()
            while window.next_character() != "]":
                yield window.next_value()
        else:
            window.next_character()
            value, length = window.next_value()
            listed = dig(value, "conversations")
            listed = listed if isinstance(listed, list) else [value]
            yield from ((one, length // len(listed)) for one in listed)


class _Window:
    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self.text = file.read(CHUNK)
        self.position = 0

    def next_character(self) -> str:
        while True:
            separator = _SEPARATOR.match(self.text, self.position)
            assert separator
            self.position = separator.end()
            if self.position < len(self.text):
                return self.text[self.position]
            self._extend()

    def next_value(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.position)
                length, self.position = end - self.position, end
                return _storable(value), length
            except RecursionError:
                raise InvalidInput("Its JSON is nested far deeper than any export's.") from None
            except json.JSONDecodeError as error:
                near_end = len(self.text) - error.pos < _LONGEST_TOKEN
                if not near_end and not error.msg.startswith("Unterminated string"):
                    raise InvalidInput(
                        f"Its JSON is damaged ({error.msg}). Download the export again."
                    ) from None
                self._extend()

    def _extend(self) -> None:
        """Doubles what is unread, so that all the tries at one value cost two readings of it."""
        unread = len(self.text) - self.position
        if unread >= LONGEST_CONVERSATION:
            raise InvalidInput(f"It has a conversation of over {LONGEST_CONVERSATION >> 20} MB.")
        more = self._file.read(min(max(CHUNK, unread), LONGEST_CONVERSATION - unread))
        if not more:
            raise InvalidInput("It is cut short. Download the export again.")
        self.text, self.position = self.text[self.position :] + more, 0


def _storable(value: Any) -> Any:
    try:
        msgspec.json.encode(value)  # the quickest way to find a lone surrogate
    except UnicodeEncodeError:
        return json.loads(repaired(value))
    return value
