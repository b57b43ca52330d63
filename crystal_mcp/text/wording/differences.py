"""Tells the differences between two texts that never matter from those that may be the point."""

import re
import unicodedata
from difflib import SequenceMatcher

from crystal_mcp.text.wording import cues

NEAR_COPY = 0.7
"""The share of their words and signs that two texts have in the same order."""
LONGEST_COMPARED = 2000

_CAPITALISED = re.compile(r"[A-Z][a-z]* ")
_FULL_STOP = re.compile(r"(?<=\w)[.。]\Z")
_SPACING_MATTERS = re.compile(r"[\n`'\"]")
_TOKEN = re.compile(
    r"""`[^`\n]+`                           # code
    | (?<!\S)--?[A-Za-z][A-Za-z-]*          # an option
    | -?\d+(?:\.\d+)*                      # a number
    | [A-Za-z_][A-Za-z0-9_']* | \w          # a word, or a character of Chinese
    | \[[-\d:]+\] | [=<>!&|+?]{2,} | [=<>+]  # a slice or an operator""",
    re.X,
)
_WORD = re.compile(r"[a-z']+|[^\W\d_]")


def without_trivia(sentence: str) -> str:
    """Without its spacing, its opening capital and its full stop."""
    text = unicodedata.normalize("NFC", sentence)
    if not _SPACING_MATTERS.search(text):
        text = " ".join(text.split())
    if _CAPITALISED.match(text):
        text = text[0].lower() + text[1:]
    return _FULL_STOP.sub("", text)


def differ_in_detail(one: str, other: str) -> bool:
    """Whether one is the other with a number, some code, a denial, a word or an order changed.

    Two such texts share nearly all their words, and so would pass for two tellings of one thing.
    """
    ours, theirs = _tokens(one), _tokens(other)
    if ours != theirs and sorted(ours) == sorted(theirs):
        return True
    matcher = SequenceMatcher(None, ours, theirs, autojunk=False)
    shared = sum(block.size for block in matcher.get_matching_blocks())
    if shared < NEAR_COPY * min(len(ours), len(theirs)):
        return False
    changes = [
        (ours[start:stop], theirs[their_start:their_stop])
        for kind, start, stop, their_start, their_stop in matcher.get_opcodes()
        if kind != "equal"
    ]
    removed = {token for old, _ in changes for token in old}
    added = {token for _, new in changes for token in new}
    is_reordered = len(changes) > 1 and removed == added
    return is_reordered or any(_matters(old, new) for old, new in changes)


def _tokens(text: str) -> list[str]:
    """Letter case counts only in code and in a command's options."""
    found = _TOKEN.findall(text[:LONGEST_COMPARED])
    return [token if token[0] in "`-" else token.lower() for token in found]


def _matters(old: list[str], new: list[str]) -> bool:
    if not (old and new):  # a longer telling adds more than a word or two
        return len(old + new) <= 2 and cues.DENIAL.is_in(cues.Wording(" ".join(old + new)))
    if len(old) == len(new) == 1 or (_is_chinese_word(old) and _is_chinese_word(new)):
        return True
    denials = {cues.DENIAL.is_in(cues.Wording(" ".join(side))) for side in (old, new)}
    return len(denials) > 1 or all(map(_has_code_or_number, (old, new)))


def _is_chinese_word(tokens: list[str]) -> bool:
    return len(tokens) <= 2 and not any(map(str.isascii, tokens))


def _has_code_or_number(tokens: list[str]) -> bool:
    return not all(map(_WORD.fullmatch, tokens))
