"""Reads a sentence closely enough to tell another wording of it from another meaning.

A word counts unless it is listed as filler. So a language or a verb that no list knows can
keep two sentences apart, but never make them the same.
"""

import re
from functools import lru_cache
from itertools import combinations, pairwise, takewhile

from crystal_mcp.text.terms import CJK_RUN, query_terms

LONGEST_REORDERED = 60
"""In words. Comparing two orders takes cubic time."""
NOT = "¬"

_CJK = CJK_RUN.pattern[1:-2]
_WORD = re.compile(
    rf"[{_CJK}]|(?<![\w-])--?[A-Za-z\d][\w-]*|\d+(?:\.\d+)*"
    r"|[A-Za-z_][A-Za-z\d_]*(?:[./\\][A-Za-z\d_]+)+"
    rf"|[^\W\d{_CJK}](?:[^\W{_CJK}]|['+#])*"
    r"|[<>=!~^]=|[<>~^*%&|+]+|!(?=\w)|[.;,。；，]"
)
_STOPS = frozenset(".;,。；，")
_ARTICLES = frozenset("a an the".split())
_NEGATIONS = frozenset("no not never cannot dont avoid without instead rather 不 别 勿 没".split())
_BINDING = frozenset((NOT, "before", "after", "over", "until", "unless"))
"""Each is read together with the next word, wherever that pair stands."""
_TURNING = frozenset("by from 被 从".split())
"""These reverse who does what to whom without moving a word."""
_FILLER = frozenset(
    """a an the is are was were be been being do does did has have had will should must need needs
    needed always also all now simply it its this that these those we you our your their them they
    there of in on at to into for with as via by from than when and so use uses used using add adds
    added adding set sets give gives get gets make makes made sure ensure call calls called
    的 了 是 在 把 将 为 给 和 与 并 就 都 也 要 应 该 需 用 使 到 这 个 们 我 已 经 有 之 上 被 从
    """.split()
)
_SYNONYMS = {
    word: words[0]
    for words in map(
        query_terms,
        (
            "increase raise bump",
            "decrease lower reduce",
            "remove delete",
            "fail failure break broke broken",
            "run ran execute",
            "check verify validate",
            "each every",
            "config configuration",
        ),
    )
    for word in words
}


def words(text: str) -> list[str]:
    """Stems, filler and stops, in order. A denied word starts with `NOT`."""
    read, bound = [], ""
    for written in _WORD.findall(text.replace("’", "'")):
        word = _normal(written)
        if word in _BINDING:
            bound += word
        elif word == ",":
            read += [bound, word] if bound else [word]
            bound = ""
        elif word in _FILLER:
            read.append(word)
        else:
            read.append(bound + word)
            bound = ""
    return [*read, bound] if bound else read


def terms(read: list[str]) -> list[str]:
    """The words that carry meaning, each once."""
    return list(filter(_is_term, dict.fromkeys(read)))


def numbers(read: list[str]) -> list[str]:
    return [term for term in terms(read) if any(map(str.isdigit, term))]


def mean_the_same(first: list[str], second: list[str], context: set[str]) -> bool:
    """One of them may also name a thing from `context`, as in "make the app trust it"."""
    ours, theirs = terms(first), terms(second)
    extra = set(ours) ^ set(theirs)
    if not any(extra <= _nouns(side) & context for side in (first, second)):
        return False
    if not (set(ours) <= set(theirs) or set(theirs) <= set(ours)):
        return False
    if numbers(first) != numbers(second):
        return False
    if ours == theirs and _TURNING & (set(first) ^ set(second)):
        return False
    return not _swapped(first, second)


@lru_cache(4096)
def _normal(written: str) -> str:
    if not written[0].isalpha() or re.search(r"[./\\]", written):  # an option or path is exact
        return "," if written in _STOPS else written
    word = written.lower().removesuffix("'s")
    if word in _NEGATIONS or word.endswith("n't"):
        return NOT
    if word in _FILLER:
        return written if written.isupper() and len(word) > 1 else word  # GET is no filler
    if word in _BINDING:
        return word
    stem = (query_terms(word) or [word])[-1]
    return _SYNONYMS.get(stem, stem)


def _is_term(word: str) -> bool:
    return word != "," and word not in _FILLER


def _nouns(read: list[str]) -> set[str]:
    return {word for before, word in pairwise(read) if before in _ARTICLES}


def _denied(read: list[str]) -> set[str]:
    """Each denied word, with the rest of its phrase."""
    return {
        word
        for start, opening in enumerate(read)
        if opening.startswith(NOT)
        for word in takewhile(_is_term, read[start:])
    }


def _swapped(first: list[str], second: list[str]) -> bool:
    """Whether two terms changed sides round a third word, which moving a phrase never does."""
    shared = [w for w in dict.fromkeys(first) if w in second and w not in _ARTICLES]
    if len(shared) > LONGEST_REORDERED:
        return terms(first) != terms(second)
    place = {word: second.index(word) for word in shared}
    # What is denied stays denied wherever it stands.
    movable = set(terms(shared)) - (_denied(first) & _denied(second))
    return any(
        place[left] > place[middle] > place[right]
        for left, middle, right in combinations(shared, 3)
        if left in movable and right in movable
    )
