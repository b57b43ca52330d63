"""Writes up an episode: its error, the change that mended it, and the agent's account."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from crystal_mcp.extract.fixes import routine
from crystal_mcp.extract.fixes.episodes import Episode, Run
from crystal_mcp.text.diffs import LONGEST_SIDE, Change, Hunk, net
from crystal_mcp.text.signatures import file_named, signature, without_location

# In positions: how far back the agent's own edits count as fresh, and how far after the
# passing run its account of the fix may come.
LOOK_BACK = 80
AFTERWORD = 2
MOST_ERRORS = 3
MOST_CHANGES = 6
MOST_FILES = 5
LONGEST_TITLE = 120
LONGEST_COMMAND = 300
LONGEST_EXPLANATION = 450

_COMMENT = re.compile(r"(?://|#|/?\*)(?!nolint|noqa|type:|eslint|@ts-|include|define|\[)")
_MISSING_PACKAGE = re.compile(r"(?i)module|package|command not found")
_SENTENCE_END = re.compile(r"(?<=[^\d][.!?])\s+|(?<=[。！？])|\n+")
_CAUSE = re.compile(
    r"(?i)\b(?:because|since|cause[ds]?|(?:issue|problem)(?: is| was|:| -| —)|due to|so that"
    r"|wants|requires?|needs?|instead|false positive)|因为|原因"
)
_PLAN = re.compile(r"(?i)now\b|next\b|let me|let's")
_SMALL_TALK = re.compile(
    r"(?i)\W*(?:(?:now|next|first),? )?(?:let me|let's|i'll|i need to) (?:also |now )?"
    r"(?:check|look|see|read|run|re-?run|verify|find|try|understand|test|fix (?:\S+ ){0,2}\S+$)"
    r"|(?:[!-~]+ ){0,3}[!-~]+$|.*\b(?:pass(?:es|ed|ing)?|clean)\b(?!\.\w).{0,20}$"
)


@dataclass(frozen=True)
class Fix:
    title: str
    command: str
    errors: list[str]
    """As they were printed, the most telling first."""
    explanation: str
    changes: list[Change]
    """The most relevant first."""
    files: list[str]
    failed_at: int
    passed_at: int
    evidence: list[int]


class Surroundings(NamedTuple):
    """What happened in and around an episode, by position."""

    runs: Sequence[Run]
    edits: Sequence[tuple[int, Hunk]]
    replies: Sequence[tuple[int, str]]
    prompts: Sequence[int]


def cards(episode: Episode, around: Surroundings) -> Iterator[Fix]:
    """A card for each different error that was mended on the way to the passing run."""
    seen: set[str] = set()
    for failure in episode.failures:
        fix = _card(failure, episode, around)
        if fix and signature(fix.errors[0]) not in seen:
            seen.update(map(signature, fix.errors))
            yield fix


def _card(failure: Run, episode: Episode, around: Surroundings) -> Fix | None:
    start, end = failure.position, episode.success.position
    if sum(start < position < end for position in around.prompts) > 1:
        return None
    earlier = [edit for position, edit in around.edits if start - LOOK_BACK < position < start]
    errors = routine.worth_keeping(failure.errors, failure.output, earlier)[:MOST_ERRORS]
    if not errors:
        return None
    edits = [(position, edit) for position, edit in around.edits if start < position < end]
    # An error that points at a file which was then edited needs no other file to explain it.
    pointed = [error for error in errors if any(_names(error, edit) for _, edit in edits)]
    if pointed and not routine.is_assertion(errors[0]):
        errors = pointed
        edits = [(at, edit) for at, edit in edits if any(_names(e, edit) for e in errors)]
        if any(not edit.before and len(edit.after) > LONGEST_SIDE for _, edit in edits):
            return None  # the file was written anew, and nothing shows which part was the fix
    mended = net(edit for _, edit in edits)
    replies = _replies(around, start, end)
    said = " ".join(text for _, text in replies[:1])
    if routine.is_test_writing(errors[0], failure.output, earlier, mended, said):
        return None
    if len({edit.path for edit in mended}) > MOST_FILES:
        return None
    remedies = {} if pointed else _remedies(failure, episode, around)
    changes = _changes(mended, list(remedies.values()), errors[0])
    if not changes:
        return None
    explanation, explained_at = _explanation(replies, errors[0])
    return Fix(
        title=_cut(without_location(errors[0]), LONGEST_TITLE),
        command=failure.command.text[:LONGEST_COMMAND],
        errors=errors,
        explanation=explanation,
        changes=changes,
        files=list(dict.fromkeys(edit.path for edit in mended)),
        failed_at=start,
        passed_at=end,
        evidence=sorted({start, end, *(at for at, _ in edits), *remedies, *explained_at}),
    )


def _changes(edits: list[Hunk], commands: list[str], error: str) -> list[Change]:
    ranked = sorted(edits, key=lambda edit: _relevance(edit, error), reverse=True)
    made = [edit.as_change() for edit in ranked[:MOST_CHANGES]]
    ran = [Change(None, text[:LONGEST_COMMAND]) for text in dict.fromkeys(commands)]
    return (ran + made if _MISSING_PACKAGE.search(error) else made + ran)[:MOST_CHANGES]


def _names(error: str, edit: Hunk) -> bool:
    return file_named(error) == re.split(r"[/\\]", edit.path)[-1]


def _relevance(edit: Hunk, error: str) -> tuple[bool, bool, int]:
    changed = edit.added | edit.removed
    text = " ".join(changed).lower()
    return (
        _names(error, edit),
        not all(_COMMENT.match(line) for line in changed),
        sum(word in text for word in _words(error)),
    )


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", without_location(text).lower()))


def _remedies(failure: Run, episode: Episode, around: Surroundings) -> dict[int, str]:
    """The commands that changed something, by position."""
    tried = {step.text for step in failure.command.steps}
    return {
        run.position: run.command.text
        for run in around.runs
        if failure.position < run.position <= episode.success.position
        and not run.failed
        and (
            (run is episode.success and episode.amended)
            or any(step.is_remedy and step.text not in tried for step in run.command.steps)
        )
    }


def _replies(around: Surroundings, start: int, end: int) -> list[tuple[int, str]]:
    """What the agent said while mending, or else what it said on seeing the command pass."""
    last = min([end + AFTERWORD, *(position for position in around.prompts if position > end)])
    replies = [(position, text) for position, text in around.replies if start < position <= last]
    return [(at, text) for at, text in replies if at < end and _sentences(text)] or replies


def _sentences(reply: str) -> list[str]:
    prose = re.sub(r"(?s)```.*?```", "", reply[:3000])
    sentences = (sentence.strip(" :") for sentence in _SENTENCE_END.split(prose))
    return [text for text in sentences if text and not _SMALL_TALK.match(text)]


def _explanation(replies: Sequence[tuple[int, str]], error: str) -> tuple[str, set[int]]:
    """The sentences that say most about the cause, in their own order, and where they are."""
    sentences = [
        (position, sentence) for position, text in replies for sentence in _sentences(text)
    ]
    words = _words(error)

    def weight(found: tuple[int, str]) -> int:
        return 2 * bool(_CAUSE.search(found[1])) + min(len(words & _words(found[1])), 3)

    # Away from the error's own words, the agent is often on its next task already.
    best = sorted(filter(weight, sentences), key=weight, reverse=True)[:3] or [
        found for found in sentences[:2] if not _PLAN.match(found[1])
    ]
    chosen = [found for found in dict.fromkeys(sentences) if found in best]
    text = " ".join(text if text[-1] in ".!?。！？" else f"{text}." for _, text in chosen)
    return _cut(text, LONGEST_EXPLANATION), {position for position, _ in chosen}


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
