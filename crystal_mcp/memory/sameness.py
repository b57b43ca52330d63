"""Tells a reworded memory from one that merely looks like it.

Two that stay apart cost a line in a recall. Two that are wrongly merged give wrong advice for
good. So every doubt keeps them apart: the advice must agree in each word that could matter, and
only the story round it may be told in other words.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

from crystal_mcp.notes.content import distinct
from crystal_mcp.notes.models import Content
from crystal_mcp.search.terms import CJK_RUN, query_terms

LEAST_OVERLAP = 0.45

_WORD = re.compile(
    rf"{CJK_RUN.pattern[:-1]}|\d+(?:\.\d+)*|[^\W\d\u3040-\ud7af][\w'+#]*|[.;:,!?。；，]"
)
_NAME = re.compile(r"(?<![.!?]\s)(?<!^)\b[A-Z]\w+|\w+[_./]\w[\w./]*|\b[a-z]+[A-Z]\w+|`[^`]+`", re.M)
_NEGATIONS = frozenset(
    """no not never none neither nor without cannot dont avoid avoided avoiding
    stop stopped instead rather unless except 不 别 勿 没 无 未
    非 禁 免 не нет без нельзя nicht kein keine nie ohne
    pas ne jamais sans não nunca sem sin non mai senza niet
    geen 안 못 말 않""".split()
)
# Words that carry no advice of their own.
_FILLER = frozenset(
    query_terms(
        """also just always again all both each every one own same new
        now only simply still very up out over through via using use
        make made get got need must ensure sure fix solve resolve solution
        problem issue bug change switch set apply add call put go keep
        work way thing properly correctly because since due cause result happen turn
        value option setting"""
    )
) | frozenset("的了是在把将为和与并就都也要应该需用使改成到后来以对这那个们我已经")
_SYNONYMS = {
    word: words[0]
    for words in map(
        query_terms,
        (
            "increase raise bump grow larger bigger higher",
            "decrease lower reduce shrink smaller",
            "remove delete drop",
            "upgrade update",
            "pin lock freeze",
            "fail failure break broke broken crash error",
            "run ran execute invoke",
            "create build",
            "check verify validate",
            "wait await",
            "close release",
            "config configuration configure",
        ),
    )
    for word in words
}
_DIRECTIONS = frozenset(
    "before after from to with over than then into on off above below 前 后 先 再".split()
)
_OPPOSITES = [
    pair.split("/") for pair in "before/after on/off above/below up/down in/out 前/后".split()
]


def says_the_same(old: Content, new: Content) -> bool:
    if _contradict(_told(old), _told(new)):
        return False
    advice = _advice(old), _advice(new)
    ours, theirs = map(_terms, advice)
    only_ours, only_theirs = ours - _terms(_told(new)), theirs - _terms(_told(old))
    if (only_ours and only_theirs) or _reordered(*advice) or bool(ours) != bool(theirs):
        return False
    # One side may say a little more, but an extra word in another language may be its "not".
    extra = only_ours | only_theirs
    if len(extra) > min(len(ours), len(theirs)) or not all(map(str.isascii, extra)):
        return False
    stories = _story(old), _story(new)
    if _differ_in_one_slot(*stories):
        return False
    same_cause = bool(old.root_cause) and _terms(old.root_cause or "") == _terms(
        new.root_cause or ""
    )
    first, second = _terms(_told(old)), _terms(_told(new))
    return same_cause or 2 * len(first & second) >= LEAST_OVERLAP * (len(first) + len(second) or 1)


def merged(old: Content, new: Content) -> Content:
    """Nothing of either is lost."""

    def joined(first: str | None, second: str | None) -> str:
        first, second = first or "", second or ""
        return first if second.casefold() in first.casefold() else f"{first}\n\n{second}".strip()

    lists: dict[str, Any] = {
        name: distinct([*items, *getattr(new, name)])
        for name, items in vars(old).items()
        if isinstance(items, list)
    }
    return replace(
        old,
        **lists,
        summary=joined(old.summary, new.summary),
        root_cause=joined(old.root_cause, new.root_cause),
        resolution=joined(old.resolution, new.resolution),
    )


def _advice(memory: Content) -> str:
    parts = [
        memory.resolution or "",
        *memory.decisions,
        *memory.reusable_patterns,
        *memory.pitfalls,
    ]
    return ".\n".join(filter(None, parts)) or memory.root_cause or ""


def _story(memory: Content) -> str:
    return f"{memory.summary}.\n{memory.root_cause or ''}"


def _told(memory: Content) -> str:
    return f"{_story(memory)}.\n{_advice(memory)}"


def _contradict(first: str, second: str) -> bool:
    """In a number, in a name, or in what is denied."""
    words = _words(first), _words(second)
    numbers = [{word for word in side if any(map(str.isdigit, word))} for side in words]
    if numbers[0] - numbers[1] and numbers[1] - numbers[0]:
        return True
    names = [_terms(" ".join(_NAME.findall(text))) for text in (first, second)]
    if names[0] - _terms(second) and names[1] - _terms(first):
        return True
    (denied, stated), (also_denied, also_stated) = map(_polarity, words)
    return bool((denied - also_denied) & also_stated or (also_denied - denied) & stated)


def _polarity(words: Sequence[str]) -> tuple[set[str], set[str]]:
    """The terms just after a negation, and all the others."""
    denied: set[str] = set()
    stated: set[str] = set()
    reach = 0
    for word in words:
        if word in _NEGATIONS or word.endswith("n't"):
            reach = 2
        elif not word[0].isalnum():
            reach = 0
        elif terms := _terms(word):
            (denied if reach else stated).update(terms)
            reach = max(reach - 1, 0)
    return denied, stated


def _reordered(first: str, second: str) -> bool:
    """As in "A before B" against "B before A", or against "A after B"."""
    words = _words(first), _words(second)
    unshared = set(words[0]) ^ set(words[1])
    ours, theirs = map(_relations, words)
    return any(unshared.issuperset(pair) for pair in _OPPOSITES) or any(
        (after, word, before) in theirs - ours for before, word, after in ours - theirs
    )


def _relations(words: Sequence[str]) -> set[tuple[str, str, str]]:
    """Each term before a word of direction, with that word and each term after it."""
    placed = [(index, term) for index, word in enumerate(words[:200]) for term in _terms(word)]
    return {
        (before, word, after)
        for (start, before), (end, after) in combinations(placed, 2)
        if end - start < 8
        for word in _DIRECTIONS.intersection(words[start + 1 : end])
    }


def _differ_in_one_slot(first: str, second: str) -> bool:
    """As in "the redis pool ran dry" against "the postgres pool ran dry": no retelling at all."""
    ours, theirs = _terms(first), _terms(second)
    if ours <= theirs or theirs <= ours:
        return False
    frames = [
        [w for w in _words(text) if not _terms(w) & (ours ^ theirs)] for text in (first, second)
    ]
    return frames[0] == frames[1]


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text.replace("’", "'"))]


def _terms(text: str) -> set[str]:
    words = (word for word in _words(text) if word not in _NEGATIONS and not word.endswith("n't"))
    found = (
        term for word in words for term in ([word] if word[0].isdigit() else query_terms(word))
    )
    return {_SYNONYMS.get(term, term) for term in found if term not in _FILLER}
