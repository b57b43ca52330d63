"""The index takes shortcuts through text analysis that a query does not."""

from hypothesis import given, settings
from hypothesis import strategies as st

from crystal_mcp.text import terms

PIECES = ["_", "the", "Running", "flushed", "HTTP", "a", "7", "0" * 40, "c++", "é", " ", "#"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_the_index_and_a_query_get_the_same_terms(text):
    assert set(terms.index_terms(text.encode()).split()) == set(terms.query_terms(text))


def test_terms_stay_the_same_when_words_are_forgotten(monkeypatch):
    monkeypatch.setattr(terms, "REMEMBERED_WORDS", 10)
    text = " ".join(f"flush_{number}x" for number in range(100))
    for _ in range(2):
        assert set(terms.distinct_terms(text.encode()).split()) == set(terms.query_terms(text))
