"""The checks on a memory that an agent offers: whether it says enough, and whether it is new.

The first only counts characters, and so works in any language.

No rewording counts as the same memory. Two that stay apart cost a line in a recall, while two that
are wrongly merged give wrong advice for good, and one character can reverse the advice.
"""

import unicodedata
from typing import Any

from crystal_mcp.models.notes import FIELDS, Content, searched_parts
from crystal_mcp.notes.content import as_stored, map_text
from crystal_mcp.text.terms import CJK_RUN, query_terms
from crystal_mcp.text.wording.differences import without_trivia

SHORTEST_SUMMARY = 24
SHORTEST_FIELD = 8

ADVICE = {
    "summary": "Say in a full sentence what happened and what was learnt (summary).",
    "experience_core": (
        "Add a root_cause, resolution, decisions, reusable_patterns or pitfalls, "
        "in more than a word."
    ),
    "root_cause_or_resolution": "A fix needs its root_cause or its resolution.",
    "pitfalls_and_resolution_or_pattern": (
        "A pitfall needs pitfalls, and a resolution or reusable_patterns on how to avoid it."
    ),
    "decisions": "A decision needs decisions: what was chosen, and why.",
    "reusable_patterns": "A pattern needs reusable_patterns: what to do next time.",
}


def lacks(memory: Content) -> list[str]:
    """The keys of `ADVICE` that apply. None means that the memory passes."""
    cause, resolution = _says_something([memory.root_cause]), _says_something([memory.resolution])
    decisions, pitfalls, patterns = map(
        _says_something, (memory.decisions, memory.pitfalls, memory.reusable_patterns)
    )
    met = {
        "summary": _length(memory.summary) >= SHORTEST_SUMMARY,
        "experience_core": cause or resolution or decisions or pitfalls or patterns,
    }
    match memory.outcome_type:
        case "fix":
            met["root_cause_or_resolution"] = cause or resolution
        case "pitfall":
            met["pitfalls_and_resolution_or_pattern"] = pitfalls and (resolution or patterns)
        case "decision":
            met["decisions"] = decisions
        case "pattern":
            met["reusable_patterns"] = patterns
    return [need for need, is_met in met.items() if not is_met]


def _says_something(texts: list[str] | list[str | None]) -> bool:
    """More than "fixed", "done" or "n/a"."""
    return any(_length(text or "") >= SHORTEST_FIELD for text in texts)


def _length(text: str) -> float:
    """Without spaces. A Chinese character says more than a letter, and a repeated word nothing."""
    words = "".join(dict.fromkeys(text.split()))
    return len(words) + sum(map(len, CJK_RUN.findall(words))) / 2


def are_the_same(first: Content, second: Content) -> bool:
    """In every field but tags and evidence, which say nothing and can be united."""
    return _normalised(first) == _normalised(second)


def likeness(first: Content, second: Content) -> float:
    """The share of their words that they have in common, from 0 to 1."""
    ours, theirs = (set(query_terms(" ".join(searched_parts(each)))) for each in (first, second))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)


def _normalised(content: Content) -> dict[str, Any]:
    values = map_text(as_stored(content), _plain)
    return {
        name: sorted(value) if FIELDS[name].shape == "set" else value
        for name, value in values.items()
        if name not in ("tags", "evidence")
    }


def _plain(text: str, field: str) -> str:
    """Line endings never count. Nor do a sentence's spacing, opening capital and full stop."""
    text = "\n".join(line.rstrip() for line in unicodedata.normalize("NFC", text).splitlines())
    return without_trivia(text) if field in FIELDS and FIELDS[field].prose else text
