"""Finds a diagnosed cause: a block that says that it gives one, and then explains something."""

import re
from collections.abc import Sequence

from crystal_mcp.extract.lessons import cues
from crystal_mcp.extract.lessons.markdown import Block
from crystal_mcp.extract.lessons.sentences import (
    SHORTEST_ANNOUNCED,
    SHORTEST_CLAIM,
    SHORTEST_LESSON,
    LessonDraft,
    count,
    is_passing,
    joined,
    lasting,
    names,
    tidy,
)
from crystal_mcp.text.wording.prose import size

LATEST_LEAD_IN = 40
"""How far into its sentence "the problem is" may stand."""
SHORTEST_REMEDY = 20
BLOCKS_TO_THE_REMEDY = 8

_ONLY_A_PLACE = re.compile(r"(?i)(?:in|on|at|with|isolated to) [^—–:]*(?::\d[^—–]*)?$")
_COMMIT_HASH = re.compile(r"\b(?=[a-f]*\d)(?=\d*[a-f])[\da-f]{7,40}\b")
_PLACE_THEN_IT = re.compile(r"(?i)^(?:in|on|at) (`[^`]+`)[^—–]*[—–-] it\b")
_IT = re.compile(r"^(?:It|(?:At|On) line \d+, it)\b")


def cause_at(found: Sequence[Block], index: int) -> LessonDraft | None:
    block = found[index]
    sentences = _after_marker(found, index)
    if not sentences or _is_only_the_symptom(found, index):
        return None
    for sequel in found[index + 1 : index + 2]:
        if _carries_on(sequel, block, " ".join(sentences)):
            sentences += sequel.sentences
    claim = sentences[0]
    if cues.REFERS_BACK.match(claim) or claim.startswith('"') or size(claim) < SHORTEST_CLAIM:
        return None
    is_announced = bool(cues.ROOT_CAUSE.search(f"{block.heading} {block.label} {block.text}"))
    text = lasting(sentences, SHORTEST_ANNOUNCED if is_announced else SHORTEST_LESSON)
    if not _explains(text, is_announced=is_announced):
        return None
    if len(_COMMIT_HASH.findall(text)) > 1:  # it describes one run, and not the code
        return None
    remedy = _remedy(found[index : index + BLOCKS_TO_THE_REMEDY])
    return LessonDraft("cause", tidy(claim), tidy(text), remedy)


def _explains(text: str, *, is_announced: bool) -> bool:
    strong = count(text, cues.REASON, cues.HARM, cues.ALTERNATIVE)
    weak = count(text, cues.LIMIT, cues.CONTRAST)
    if is_announced:
        return strong + weak > 0
    if len(names(text)) > 1:
        return strong + weak > 1 or bool(cues.HARM.search(text))
    return strong > 0 and strong + weak > 1


def _after_marker(found: Sequence[Block], index: int) -> list[str]:
    """The sentences of a block from where it says that it gives a cause."""
    block = found[index]
    sentences = block.sentences
    for number, sentence in enumerate(sentences):
        marker = cues.CAUSE_LEAD_IN.search(sentence)
        if not marker or marker.start() > LATEST_LEAD_IN:
            continue
        if cues.UNSURE.search(sentence[: marker.start()]):
            continue
        rest, later = sentence[marker.end() :].strip(" :：，,"), sentences[number + 1 :]
        if rest.startswith(("not ", "n't")) or size(rest) < SHORTEST_REMEDY:
            return later
        if _ONLY_A_PLACE.match(rest):
            return _with_subject(later, rest)
        return [_PLACE_THEN_IT.sub(r"\1", rest), *later]
    opens_section = index == 0 or found[index - 1].heading != block.heading
    heading = block.heading if opens_section else ""
    if cues.CAUSE_HEADING.fullmatch(block.label or heading) or cues.FOUND.search(heading):
        return list(sentences)
    if sentences and cues.FOUND.search(sentences[0]):
        return _with_subject(sentences[1:], sentences[0])
    return []


def _with_subject(sentences: list[str], place: str) -> list[str]:
    """After "The bug is in `total`.", "It rounds down" becomes "`total` rounds down"."""
    named = re.search(r"`[^`]+`", place)
    if not (named and sentences):
        return sentences
    return [_IT.sub(lambda _: named[0], sentences[0]), *sentences[1:]]


def _is_only_the_symptom(found: Sequence[Block], index: int) -> bool:
    """Whether a block tells the problem, and one just after it the root cause."""
    own, *later = (each.label or each.heading for each in found[index : index + 3])
    is_problem = cues.CAUSE_HEADING.fullmatch(own) and not cues.ROOT_CAUSE.search(own)
    return bool(is_problem) and any(map(cues.ROOT_CAUSE.search, later))


def _carries_on(sequel: Block, block: Block, said: str) -> bool:
    if sequel.heading != block.heading or sequel.label or sequel.is_item:
        return False
    return bool(names(sequel.text) & names(said) or cues.REFERS_BACK.match(sequel.text))


def _remedy(following: Sequence[Block]) -> str | None:
    for number, block in enumerate(following):
        if number and cues.CAUSE_HEADING.fullmatch(block.label):
            break  # what follows mends another fault
        sentences = block.sentences
        starts = [n for n, sentence in enumerate(sentences) if cues.FIX_LEAD_IN.match(sentence)]
        if starts or cues.FIX_HEADING.fullmatch(block.label or block.heading):
            chosen = sentences[starts[0] if starts else 0 :]
            text = cues.EASY_FIX.sub("", joined([each for each in chosen if not is_passing(each)]))
            is_remedy = size(text) >= SHORTEST_REMEDY and not cues.CAUSE_LEAD_IN.match(text)
            return tidy(text) if is_remedy else None
    return None
