"""Makes a text shorter, to show it or to compare it."""

CUT = " […] "


def shortened(text: str, size: int) -> str:
    if len(text) <= size or size < 2 * len(CUT):
        return text[:size]
    tail = (size - len(CUT)) // 2
    return text[: size - len(CUT) - tail] + CUT + text[-tail:]


def squeezed(text: str) -> str:
    """Text without white space, which formatters change."""
    return "".join(text.split())
