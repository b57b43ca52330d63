"""The pages of the manual that are written from the code."""


def table(headings, rows):
    cells = [headings, ["---"] * len(headings), *rows]
    lines = (" | ".join(str(cell).replace("|", r"\|") for cell in row) for row in cells)
    return "\n".join(f"| {line} |" for line in lines)


def page(*blocks):
    notice = "<!-- Written from the code by `python -m tests.test_docs`. -->"
    return "\n\n".join([notice, *blocks]) + "\n"
