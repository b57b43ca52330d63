"""Terminal escape codes: taken out of what is stored, and kept from driving a terminal."""

import re

# A colour or cursor code goes whole, but never with a quote: commands are shown to be pasted.
_CONTROLS = re.compile(
    r"\x1b\[[0-9;:?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_ESCAPE_CODE = re.compile(
    r"""\x1b(?:
        \[[0-?]*[ -/]?[@-~]                         # colours and cursor moves
        | [\]P^_][^\x07\x1b\n]*(?:\x07|\x1b\\)      # titles, links and pictures
        | [()*+#][0-~] | [78=>DEHMc]                # character sets and other modes
    )?
    | \x9b[0-9;]*m""",
    re.X,
)
_OVERSTRIKE = re.compile(r"[^\n\x08]?\x08")  # how manual pages make bold and underlined letters
# JSON escapes the other control characters itself.
_UNESCAPED_IN_JSON = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]")


def without_escape_codes(text: str) -> str:
    if "\x1b" in text or "\x9b" in text:
        text = _ESCAPE_CODE.sub("", text)
    return _OVERSTRIKE.sub("", text) if "\x08" in text else text


def harmless(text: str) -> str:
    """Without escape codes, carriage returns and changes of writing direction."""
    return _CONTROLS.sub("", text)


def harmless_json(encoded: bytes) -> bytes:
    """The same value, with those characters as escapes."""
    return _UNESCAPED_IN_JSON.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), encoded)
