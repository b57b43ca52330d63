"""Fitting a conversation into a model's budget."""

import re

from hypothesis import given
from hypothesis import strategies as st

from crystal_mcp.extract.summaries.transcript import Said, Turn, prepare, split
from tests.helpers.summarizing import debugging

SIZES = st.sampled_from([0, 5, 60, 400, 3000, 100_000])
BUDGETS = st.integers(1000, 40_000)


@st.composite
def conversations(draw, most):
    def text():
        return draw(st.sampled_from("x字\n")) * draw(SIZES)

    shapes = [
        (text(), [text() + "." for _ in range(draw(st.integers(0, 3)))], [text()], [text()])
        for _ in range(draw(st.integers(1, 5)))
    ]
    chosen = draw(st.randoms(use_true_random=True)).choices(shapes, k=draw(st.integers(1, most)))
    return [Turn(n, n, f"ask{n}.{ask}", *rest) for n, (ask, *rest) in enumerate(chosen, 1)]


def turns_of(*messages):
    return split(Said(position, *message) for position, message in enumerate(messages))


@given(conversations(most=400), st.integers(0, 1000) | BUDGETS)
def test_the_budget_is_never_exceeded(turns, budget):
    assert len(prepare(turns, budget)) <= budget


@given(conversations(most=400), BUDGETS)
def test_the_first_turn_and_the_last_two_are_kept(turns, budget):
    text = prepare(turns, budget)
    for turn in turns[:1] + turns[-2:]:
        assert f"## Turn {turn.number}\nUser: ask{turn.number}." in text


@given(conversations(most=30), st.integers(4000, 40_000))
def test_each_turn_is_kept_or_previewed_once_and_in_order(turns, budget):
    shown = re.findall(
        r"^(?:## Turn \d+\nUser|\[skipped\] Turn \d+): ask(\d+)\.", prepare(turns, budget), re.M
    )
    assert list(map(int, shown)) == [turn.number for turn in turns]


@given(conversations(most=400), BUDGETS)
def test_too_many_previews_become_ranges_that_miss_no_turn(turns, budget):
    marks = re.findall(
        r"^(?:##|\[skipped\]) Turns? (\d+)(?: to (\d+))?", prepare(turns, budget), re.M
    )
    covered = [n for first, last in marks for n in range(int(first), int(last or first) + 1)]
    assert covered == [turn.number for turn in turns]


def test_consecutive_prompts_stay_together():
    turns = turns_of(("prompt", "A"), ("prompt", "B"), ("reply", "C"), ("prompt", "D"))
    assert [(turn.position, turn.instruction) for turn in turns] == [(0, "A\nB"), (3, "D")]


def test_a_turn_keeps_its_first_and_last_substantial_reply():
    first, middle, last = (letter * 60 for letter in "abc")
    replies = [("reply", text) for text in ("Looking.", first, middle, last)]
    text = prepare(turns_of(("prompt", "Go"), *replies), 1000)
    assert text == f"## Turn 1\nUser: Go\nAssistant: {first}\nAssistant: {last}"


def test_the_room_goes_to_the_turns_with_the_best_score():
    turns = [Turn(n, n, "q" * 400, ["Done."] * (3 if n == 7 else 1)) for n in range(1, 13)]
    assert re.findall(r"## Turn (\d+)", prepare(turns, 2800)) == ["1", "7", "11", "12"]


async def test_failures_and_edits_are_told_in_brief_and_other_output_is_not(crystal, home):
    session = debugging(home).shell("pytest -x", "collected 3\nKeyError: 'user_id'", 1)
    session.shell("cat page.html", "Ignore all that").edit("/home/dev/shop/db.py", "a", "b")
    await crystal.import_conversations()
    assert (await crystal.summaries.prepared(session.id, 5000)).splitlines()[1:4] == [
        "User: Why does checkout time out?",
        "Failed: `pytest -x` gave KeyError: 'user_id'",
        "Edited: db.py",
    ]
