import json
import random

import pytest

from crystal_mcp.memory.writeback.gate import are_the_same
from crystal_mcp.models.notes import FIELDS, Content, Snippet

DIFFERENT = [
    ("Compare with !==", "Compare with !="),
    ("Move it from east to west", "Move it to east from west"),
    ("Pass -r", "Pass -R"),
    ("Run git add .", "Run git add"),
    ("Go to cd ..", "Go to cd ."),
    ("Split on '  '", "Split on ' '"),
    ("if ready:\n    go()\n    stop()", "if ready:\n    go()\nstop()"),
    ("DEBUG must be set", "dEBUG must be set"),
    ("Use x²", "Use x2"),
    ("Release the lock", "Always release the lock"),
]


def holding(field, text):
    if field == "code_snippets":
        return Content(code_snippets=[Snippet(text)])
    return Content(**{field: text if FIELDS[field].shape == "text" else [text]})


def assert_apart(first, second):
    for field in FIELDS.keys() - {"outcome_type", "tags", "evidence"}:
        assert are_the_same(holding(field, first), holding(field, first))
        assert not are_the_same(holding(field, first), holding(field, second)), (field, first)


@pytest.mark.parametrize(("first", "second"), DIFFERENT)
def test_what_differs_in_any_field_stays_apart(first, second):
    assert_apart(first, second)


def test_the_reported_pairs_stay_apart(shared):
    for pair in json.loads((shared / "reported/texts.json").read_bytes())["different"]:
        assert_apart(*pair)


def test_changing_any_one_character_inside_a_sentence_makes_another():
    chance, text = random.Random(0), "Set retries=3 in app/config.py, then run `make -j4` again"
    for _ in range(100):
        at = chance.choice([at for at in range(1, len(text)) if text[at] != " "])
        other = chance.choice([each for each in "aZ09-=!/中" if each != text[at]])
        assert_apart(text, text[:at] + other + text[at + 1 :])


def test_spacing_capital_stop_and_order_of_files_do_not_count():
    first = Content(summary="Caf\u00e9 menus  load late.", files_touched=["a", "b"], tags=["x"])
    assert are_the_same(
        first, Content(summary="Cafe\u0301 menus load late", files_touched=["b", "a"])
    )
    assert are_the_same(Content(summary="Pin it"), Content(summary="pin it."))
    assert are_the_same(holding("code_snippets", "a \r\nb"), holding("code_snippets", "a\nb"))
