"""What a user typed, as terms and as strings that might occur word for word.

There is no query language, so no text can be a syntax error.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from string import ascii_letters, digits

from crystal_mcp.errors import InvalidInput
from crystal_mcp.text.code.signatures import error_lines, without_location
from crystal_mcp.text.terms import CJK_RUN, query_terms, without_line_numbers
from crystal_mcp.text.values import well_formed

LONGEST_QUERY = 100_000
LONGEST_LITERAL = 400
LONGEST_PHRASE = 2000

_QUOTED = re.compile(r'"([^"\n]{2,400})"|“([^“”\n]{2,400})”|「([^「」\n]{2,400})」')
_TOKEN = re.compile(r"[A-Za-z0-9_./\\:@$+#-]+")
_CODE_LIKE = re.compile(r"\w[_./\\:]+\w|[a-z][A-Z]|[A-Za-z]\d\d|\w\+\+|\w-\w+-\w|^--\w")
_MONTHS = "january february march april may june july august september october november december"
_DATE = re.compile(
    rf"\b(?:(\d\d?)(?:st|nd|rd|th)? (?:of )?)?({_MONTHS.replace(' ', '|')})\b"
    r"(?: (\d\d?)(?:st|nd|rd|th)?\b)?(?:,? ?(\d{4})\b)?",
    re.I,
)


@dataclass(frozen=True)
class Literal:
    text: str
    kind: str
    """`quoted`, the `whole` query, an error `line` of it, or a `name` in it."""

    @cached_property
    def terms(self) -> list[str]:
        """Those that the indexes have, and they leave out a listing's line numbers."""
        return query_terms(without_line_numbers(self.text.encode()).decode())

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        """Finds it in `folded` text, however that is wrapped or indented."""
        return re.compile(r"\s+".join(map(re.escape, folded(self.text).split())))


class Query:
    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_QUERY:
            raise InvalidInput(
                f"A query may have {LONGEST_QUERY:,} characters. Keep the part with the error."
            )
        self.text = well_formed(text).strip()
        self.terms = query_terms(self.text)

    @property
    def is_cjk(self) -> bool:
        return sum(map(len, CJK_RUN.findall(self.text))) > 0.3 * len(self.text)

    @property
    def date(self) -> tuple[int | None, int, int | None] | None:
        """The year, month and day, if it names a month as a date."""
        for found in _DATE.finditer(self.text):
            day_before, month, day_after, year = found.groups()
            day = day_before or day_after
            if day or year or self.text[: found.start()].lower().endswith(("in ", "last ")):
                number = _MONTHS.split().index(month.casefold()) + 1
                return int(year) if year else None, number, int(day) if day else None
        return None

    @cached_property
    def phrase(self) -> Literal | None:
        """The query as one string to point out in a text. None for a lone word."""
        is_a_word = not self.text or (self.text.isascii() and self.text.isalnum())
        return None if is_a_word else Literal(self.text[:LONGEST_PHRASE], "whole")

    @cached_property
    def literals(self) -> list[Literal]:
        is_pasted = "\n" in self.text
        tokens = (token.rstrip(".:/") for token in _TOKEN.findall(self.text))
        kinds = {
            "name": [token for token in tokens if _CODE_LIKE.search(token)],
            "line": [without_location(line) for line in error_lines(self.text) if is_pasted],
            "whole": [self.text if is_pasted else _start_of(self.text)],
            # In a pasted trace or a sentence of code, quotes are not the user's.
            "quoted": ["".join(quoted) for quoted in _QUOTED.findall(self.text) if not is_pasted],
        }
        strongest = {text: kind for kind, texts in kinds.items() for text in texts}
        return [
            Literal(text, kind) for text, kind in strongest.items() if len(text) <= LONGEST_LITERAL
        ]


def _start_of(line: str) -> str:
    """Enough of a long line to find it by, without half a word at the end."""
    if len(line) <= LONGEST_LITERAL:
        return line
    return line[:LONGEST_LITERAL].rstrip(ascii_letters + digits + "_") or line


def folded(text: str) -> str:
    """Lower case of the same length, so that positions carry over."""
    return text.replace("İ", "i").lower()
