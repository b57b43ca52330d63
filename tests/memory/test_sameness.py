import random

import pytest

from crystal_mcp.memory.sameness import merged, says_the_same
from crystal_mcp.models.notes import Content
from crystal_mcp.notes.content import encode
from tests.helpers.memory_pairs import DIFFERENT, REWORDED


def lesson(text, **fields):
    summary, cause, resolution = text.split(" | ")
    return Content(summary=summary, root_cause=cause, resolution=resolution, **fields)


@pytest.mark.parametrize(("first", "second"), REWORDED, ids=range(len(REWORDED)))
def test_a_rewording_says_the_same(first, second):
    assert says_the_same(lesson(first), lesson(second))
    assert says_the_same(lesson(second), lesson(first))


@pytest.mark.parametrize(("first", "second"), DIFFERENT, ids=range(len(DIFFERENT)))
def test_other_advice_never_does(first, second):
    assert not says_the_same(lesson(first), lesson(second))
    assert not says_the_same(lesson(second), lesson(first))


def test_a_pitfall_is_not_the_pattern_with_the_same_words():
    story, advice = "The tests of the client were flaky", ["Sharing one session"]
    pitfall = Content(summary=story, pitfalls=advice)
    assert not says_the_same(pitfall, Content(summary=story, reusable_patterns=advice))


def test_one_other_decision_among_the_same_keeps_two_apart():
    first = lesson(REWORDED[0][0], decisions=["Log as JSON", "Keep the cache"])
    assert says_the_same(first, lesson(REWORDED[0][1], decisions=["Log as JSON"]))
    assert not says_the_same(first, lesson(REWORDED[0][1], decisions=["Drop the cache"]))


@pytest.mark.parametrize("seed", range(4))
def test_any_word_put_into_the_advice_keeps_it_apart(seed):
    chance = random.Random(seed)
    for first, second in REWORDED:
        story, _, advice = second.rpartition(" | ")
        words = advice.split()
        added = chance.choice(
            ["not", "never", "disable", "seldom", "nicht", "不", "7.1", "--force"]
        )
        words.insert(chance.randrange(len(words) + 1), added)
        changed = lesson(f"{story} | {' '.join(words)}")
        assert not says_the_same(lesson(first), changed), changed.resolution


@pytest.mark.parametrize("seed", range(4))
def test_a_merge_loses_nothing_and_still_takes_either_side(seed):
    chance = random.Random(seed)
    for pair in REWORDED:
        sides = [
            lesson(text, title=f"Title {chance.random()}", tags=chance.sample("abcdef", 2))
            for text in chance.sample(pair, 2)
        ]
        both = merged(*sides)
        for side in sides:
            texts = side.title, side.summary, side.root_cause, side.resolution
            assert all(text.casefold() in encode(both).casefold() for text in texts)
            assert set(side.tags) <= set(both.tags)
            assert says_the_same(both, side)
            assert merged(both, side) == both
