"""Decides whether a memory that an agent offers unasked says enough to be worth keeping.

It only counts characters, and so works in any language.
"""

from crystal_mcp.models.notes import Content
from crystal_mcp.text.terms import CJK_RUN

SHORTEST_SUMMARY = 24
SHORTEST_LESSON = 8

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
    return any(_length(text or "") >= SHORTEST_LESSON for text in texts)


def _length(text: str) -> float:
    """Without spaces. A Chinese character says more than a letter, and a repeated word nothing."""
    words = "".join(dict.fromkeys(text.split()))
    return len(words) + sum(map(len, CJK_RUN.findall(words))) / 2
