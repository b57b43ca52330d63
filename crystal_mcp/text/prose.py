"""Cuts Markdown prose into statements, and judges by their wording which of them teach."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from crystal_mcp.text.terms import CJK_RUN

SIZE = 300
"""In letters. A Chinese character counts as three, since it says about that much."""
SHORT = 110
"""A paragraph shorter than this rarely stands alone, and so is joined to the next."""
LONGEST_SENTENCE = 480
SHORTEST = 25

_FENCE = re.compile(r"\s*(```|~~~)")
_HEADING = re.compile(r"\s*(?:#{1,6} +(.+)|(?:\d+\. +)?\*\*([^*]+)\*\*:?\s*$)")
_RULE = re.compile(r"[\s|:=*_─-]*$")
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)(?<!\d)[.!?]+[*)\"']* +|[。！？；]")
# What an agent says between tool calls, which was of use only at that moment.
_NARRATION = re.compile(
    r"""(?:(?:now|next|first|then|so|and|ok(?:ay)?|good|great|also|finally)\b[ ,!—-]*)*
        (?:let\ me|i'll|i\ will|i'm\ going\ to|i\ need\ to|i\ also\ need\ to)\b
    |now\ (?:let's|add|update|run|fix|remove|check)\b
    |(?:want|would\ you\ like|do\ you\ want)\ me\ to\b|shall\ i\b
    |(?:perfect|great|good|excellent|done)[.!]
    |(?:all\ )?(?:\w+\ ){0,2}(?:tests?|checks?)\ (?:now\ |still\ |are\ )?pass\w*[.!]
    |(?:现在|接下来|首先|然后|好的)?[，,]?(?:让我|我来|我先|我将)""",
    re.I | re.X,
)
_CODE = re.compile(r"\s*\d+\s*(?:[+│→|]|- {2})|.*[{};]\s*$")
_GIVES_A_REASON = re.compile(
    r"""\b(?:because|since|otherwise|so\ that|due\ to|caus(?:e|es|ed|ing)|reason|that's\ why
    |(?:this|that|which)\ means|turns?\ out|(?:issue|problem|bug|catch)(?:\ here)?(?:\ is|\ was|:))
    |因为|由于|原因|导致|否则|根因|问题(?:是|在于)|所以""",
    re.I | re.X,
)
_SETS_A_RULE = re.compile(
    r"""\b(?:never|always|must|should(?:n't)?|don't|do\ not|avoid\w*|instead|rather\ than|prefer\w*
    |decided|decision|reject\w*|convention|no\ longer|by\ design|intentional\w*|deliberate\w*)\b
    |不要|不能|必须|务必|应该|一律|总是|避免|而不是|改用|决定|约定|禁止""",
    re.I | re.X,
)
_WARNS = re.compile(
    r"""\b(?:silently|doesn't|does\ not|didn't|won't|wouldn't|can't|cannot|isn't|wasn't|but|only
    |fail(?:s|ed|ing)?|breaks?|broken?|wrong|incorrect\w*|unreliable|risk\w*|los[et]s?|gotcha
    |corrupt\w*|even\ (?:if|when|though|with))\b
    |不会|无法|失败|注意|但是|丢失|错误|风险|只有|坑""",
    re.I | re.X,
)


class Span(NamedTuple):
    start: int
    stop: int
    heading: str
    """Of the section that it stands in."""


class _Sentence(NamedTuple):
    start: int
    stop: int
    heading: str
    opens: str
    """The largest unit that begins with it: `section`, `paragraph` or `sentence`."""


def statements(text: str) -> Iterator[Span]:
    """Runs of whole sentences, short enough to quote. Blocks of code are left out."""
    run: list[_Sentence] = []
    for sentence in _sentences(text):
        if _is_narration(text[sentence.start : sentence.stop]):
            yield from _span(text, run)
            run = []
            continue
        if run and _ends_before(text, run, sentence):
            # A line that ends in a colon belongs with what it introduces.
            leads_in = len(run) > 1 and sentence.opens != "section" and _leads_in(text, run[-1])
            yield from _span(text, run[:-1] if leads_in else run)
            run = run[-1:] if leads_in else []
        run.append(sentence)
    yield from _span(text, run)


def quoted(text: str) -> str:
    """A statement on one line, without the marks of emphasis."""
    return " ".join(re.sub(r"^\s*(?:#{1,6}|>) |\*\*", "", text, flags=re.M).split())


def teaching(text: str) -> int:
    """From 0 to 3: whether it gives a reason, sets a rule and warns of something."""
    return sum(bool(cue.search(text)) for cue in (_GIVES_A_REASON, _SETS_A_RULE, _WARNS))


def size(text: str) -> int:
    return len(text) + 2 * sum(map(len, CJK_RUN.findall(text)))


def _is_narration(sentence: str) -> bool:
    return bool(_NARRATION.match(sentence)) and not _GIVES_A_REASON.search(sentence)


def _ends_before(text: str, run: list[_Sentence], following: _Sentence) -> bool:
    so_far = size(text[run[0].start : run[-1].stop])
    if following.opens == "section":
        return True
    if so_far < SHORT / 2 or (len(run) == 1 and _leads_in(text, run[0])):
        return False
    if following.opens == "paragraph" and so_far >= SHORT and not _leads_in(text, run[-1]):
        return True
    return size(text[run[0].start : following.stop]) > SIZE


def _leads_in(text: str, sentence: _Sentence) -> bool:
    return text[sentence.start : sentence.stop].rstrip("* ").endswith((":", "："))


def _span(text: str, run: list[_Sentence]) -> Iterator[Span]:
    if run and size(text[run[0].start : run[-1].stop]) >= SHORTEST:
        yield Span(run[0].start, run[-1].stop, run[0].heading)


def _sentences(text: str) -> Iterator[_Sentence]:
    heading, opens, fence = "", "section", None
    for line in re.finditer(r"[^\n]*\n?", text):
        marker = _FENCE.match(line[0])
        if fence or marker:
            closes = marker and marker[1] == fence
            is_inline = marker and not fence and line[0].count(marker[1]) > 1
            fence = None if closes or is_inline else fence or (marker and marker[1])
            opens = "section"
        elif _CODE.match(line[0]) and len(line[0]) < 160:
            opens = "section"
        elif _RULE.match(line[0]):
            opens = "paragraph" if opens == "sentence" and not line[0].strip() else opens
        else:
            title = _HEADING.match(line[0][:200])
            if title:
                heading, opens = (title[1] or title[2]).strip(), "section"
            if title and title[1]:
                continue
            for start, stop in _split_line(line[0]):
                yield _Sentence(line.start() + start, line.start() + stop, heading, opens)
                opens = "sentence"


def _split_line(line: str) -> Iterator[tuple[int, int]]:
    start = len(line) - len(line.lstrip())
    for end in [*(found.end() for found in _SENTENCE_END.finditer(line)), len(line)]:
        while start < end:
            stop = min(end, start + LONGEST_SENTENCE)
            if stop < end:
                space = line.rfind(" ", start + SIZE, stop)
                stop = space + 1 if space > 0 else stop
            if words := line[start:stop].rstrip():
                yield start, start + len(words)
            start = stop
