"""Strategies for text that is nearly in some grammar."""

from hypothesis import strategies as st

ODD = st.text(max_size=4) | st.sampled_from("\0\n\r\t \x1b\x85\u2028\ufeffİſ²٣ǅ")
HALF_EMOJI = st.just("\ud83d")


def made_of(words, *others):
    """Text in a grammar's own words, which are given with `¦` between them, and odd characters."""
    words = st.sampled_from(words.split("¦"))
    return st.lists(st.one_of(words, words, words, ODD, *others), max_size=14).map("".join)


class _Flood(str):
    def __repr__(self):
        return f"<{len(self):,} characters, {self[:100]!r} to {self[-100:]!r}>"


def flooded(texts):
    """Sometimes with one part repeated, which shows a pattern that backtracks."""
    floods = st.tuples(texts, texts.map(lambda part: part[:12] or " "), texts)
    long = floods.map(lambda p: _Flood(p[0] + p[1] * (60_000 // len(p[1])) + p[2]))
    return st.integers(0, 19).flatmap(lambda chance: long if chance == 19 else texts)
