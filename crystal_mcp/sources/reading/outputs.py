"""What happens to text on its way into the store: it is cleaned, and huge output is shortened."""

from pathlib import Path

from crystal_mcp.redact import redact
from crystal_mcp.text.terminal import without_escape_codes

KEPT_AT_EACH_END = 1 << 20
# Read beyond what is kept, so that redaction sees the whole of a secret that the cut would split.
_MARGIN = 1 << 16


def cleaned(text: str) -> str:
    """Escape codes go first, since a colour in the middle of a secret would hide it."""
    return redact(without_escape_codes(text))


def shortened(utf8: bytes) -> bytes:
    """Of an output over 2 MB, the first and last megabyte."""
    if len(utf8) <= 2 * KEPT_AT_EACH_END:
        return utf8
    head, tail = utf8[:KEPT_AT_EACH_END], utf8[-KEPT_AT_EACH_END:]
    notice = b"\n[crystal: this output was over 2 MB, and its middle is left out]\n"
    return (head + notice + tail).decode(errors="ignore").encode()


def read_saved_output(file: Path) -> str | None:
    """As much of a side file as `shortened` can keep. None if it cannot be read."""
    enough = KEPT_AT_EACH_END + _MARGIN
    try:
        with file.open("rb") as stream:
            head = stream.read(enough)
            stream.seek(max(len(head), file.stat().st_size - enough))
            return (head + stream.read(enough)).decode("utf-8-sig", "replace")
    except OSError:
        return None
