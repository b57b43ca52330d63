"""Tells a reworded memory from one that merely looks like it.

Two that stay apart cost a line in a recall. Two that are wrongly merged give wrong advice for
good. So every doubt keeps them apart: the advice must agree in each word that could matter, and
only the story round it may be told in other words.
"""

import re
from dataclasses import replace
from typing import Any

from crystal_mcp.memory import wording
from crystal_mcp.memory.wording import NOT
from crystal_mcp.models.notes import Content
from crystal_mcp.notes.content import distinct

LEAST_OVERLAP = 0.45

_NAME = re.compile(r"(?<![.!?]\s)(?<!^)\b[A-Z]\w+|\w+[_./]\w[\w./]*|\b[a-z]+[A-Z]\w+|`[^`]+`", re.M)

_Advice = list[tuple[bool, list[str]]]
"""For each piece: whether it is a pitfall, and so says what not to do, and its words."""


def says_the_same(old: Content, new: Content) -> bool:
    stories = _story(old), _story(new)
    if not _same_story(*stories):
        return False
    context = set(wording.words(stories[0])) & set(wording.words(stories[1]))

    def within(some: _Advice, others: _Advice) -> bool:
        return all(
            any(
                kind == its and wording.mean_the_same(piece, other, context)
                for its, other in others
            )
            for kind, piece in some
        )

    ours, theirs = _advice(old), _advice(new)
    return within(ours, theirs) or within(theirs, ours)


def merged(old: Content, new: Content) -> Content:
    """Nothing of either is lost."""
    lists: dict[str, Any] = {
        name: distinct([*items, *getattr(new, name)])
        for name, items in vars(old).items()
        if isinstance(items, list)
    }
    other_title = "" if new.title.casefold() in old.title.casefold() else new.title
    return replace(
        old,
        **lists,
        summary=_joined(_joined(old.summary, new.summary), other_title),
        root_cause=_joined(old.root_cause, new.root_cause),
        resolution=_joined(old.resolution, new.resolution),
    )


def _joined(first: str | None, second: str | None) -> str:
    first, second = first or "", second or ""
    return first if second.casefold() in first.casefold() else f"{first}\n\n{second}".strip()


def _advice(memory: Content) -> _Advice:
    to_do = [*(memory.resolution or "").split("\n\n"), *memory.decisions, *memory.reusable_patterns]
    pieces = [(False, text) for text in to_do if text] + [(True, text) for text in memory.pitfalls]
    pieces = pieces or [(False, text) for text in (memory.root_cause or "").split("\n\n")]
    return [(is_pitfall, wording.words(text)) for is_pitfall, text in pieces]


def _story(memory: Content) -> str:
    return f"{memory.summary}.\n{memory.root_cause or ''}"


def _same_story(first: str, second: str) -> bool:
    """They share enough words, and clash in no number, name or denial."""
    read = wording.words(first), wording.words(second)
    ours, theirs = (set(wording.terms(side)) for side in read)
    only_ours, only_theirs = ours - theirs, theirs - ours
    if 2 * len(ours & theirs) < LEAST_OVERLAP * (len(ours) + len(theirs)):
        return False
    if any(NOT + term in theirs for term in only_ours):
        return False
    if any(NOT + term in ours for term in only_theirs):
        return False
    if not (only_ours and only_theirs):
        return True
    if only_ours & _particulars(first) and only_theirs & _particulars(second):
        return False
    # "The redis pool ran dry" against "the postgres pool ran dry" is no retelling at all.
    frames = [[word for word in side if word not in ours ^ theirs] for side in read]
    return frames[0] != frames[1]


def _particulars(story: str) -> set[str]:
    names = wording.words(" ".join(_NAME.findall(story)))
    return {*names, *wording.numbers(wording.words(story))}
