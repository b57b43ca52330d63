"""Tells a fix worth keeping from the routine of writing code."""

import re
from collections.abc import Sequence

from crystal_mcp.text.diffs import Hunk
from crystal_mcp.text.signatures import file_named, is_specific, signature

_NOTHING_TO_LEARN = re.compile(
    r"CONFLICT \(|could not apply|[Mm]erge conflict|not (?:properly )?formatted|\(go(?:fu?mp?t"
    r"|imports)\)$|[Ww]ould reformat|prettier/prettier|\b[EW][123]\d\d\b|\bE501\b|\(misspell\)$"
)
# What half-finished code gives. After an upgrade or a pull, the same errors are news.
_UNFINISHED = re.compile(
    r"(?i)undefined: |undefined \(type|is not defined|undefined name|cannot find (?:name|value"
    r"|symbol|function|type)|undeclared|(?:and|but) (?:not|never) (?:used|read)"
    r"|\bunused\b(?! for linter)"
    r"|syntax ?error|indentationerror|expected .{1,30}, found|redeclared|already declared"
    r"|(?:not enough|too many) (?:arguments|return values)|assignment mismatch|missing return"
    r"|no new variables|unknown field|cannot use .* as |does not implement|mismatched types"
    r"|invalid operation|required positional argument|unexpected keyword argument"
    r"|expected \d+ arguments|\(typecheck\)$|\[(?:build|setup) failed\]|\(-: # "
)
_ASSERTION = re.compile(r"\w+_test\.go:\d+: |--- FAIL|FAIL|Assertion|assert|[●✕✗×] |.*expect\(")
_GO_TESTS_FAILED = re.compile(r"FAIL\t\S+\t\d|--- FAIL")
_GO_VERDICT = re.compile(r"--- FAIL|panic: |fatal error: ")
_TEST_FILE = re.compile(r"(?:^|[/\\])(?:tests?[/\\_]|__tests__)|[._](?:test|spec)\.|Tests?\.\w+$")
_TEST_NAME = re.compile(
    r"(?:func|def|fn|void) ([Tt]est\w+)|\b(?:it|test)\(['\"]([^'\"\n]{8,})|name: +\"([^\"\n]{8,})"
)
_MEANT_TO_FAIL = re.compile(
    r"(?i)fail\w* as expected|expected (?:to fail|failure)|\bTDD\b|\bred phase|(?-i:\bRED\b)"
)


def worth_keeping(errors: Sequence[str], output: str, earlier: Sequence[Hunk]) -> list[str]:
    """The errors that someone may meet again. `earlier` is what the agent had just written."""
    if errors and _NOTHING_TO_LEARN.search(errors[0]) and not file_named(errors[0]):
        return []
    if _GO_TESTS_FAILED.search(output):  # Go then prints the logs of the passing tests too
        errors = [error for error in errors if file_named(error) or _GO_VERDICT.match(error)]
    slips = [error for error in errors if earlier and _UNFINISHED.search(error)]
    return [
        error
        for error in errors
        if error not in slips
        # When the code does not compile, the lines that point at no file only echo that.
        and (not slips or file_named(error))
        and not _NOTHING_TO_LEARN.search(error)
        and is_specific(signature(error))
    ]


def is_assertion(error: str) -> bool:
    return bool(_ASSERTION.match(error))


def is_test_writing(
    error: str, output: str, earlier: Sequence[Hunk], edits: Sequence[Hunk], said: str
) -> bool:
    """Whether a test failed because it was new, or because it had to follow the code."""
    if _MEANT_TO_FAIL.search(said):
        return True
    tests = [edit for edit in earlier if _TEST_FILE.search(edit.path)]
    only_tests_mended = bool(edits) and all(_TEST_FILE.search(edit.path) for edit in edits)
    if not is_assertion(error):
        # A test of code that is not written yet fails on its import or its first call.
        return any(
            name in edit.after and name not in edit.before
            for name in re.findall(r"(?:import name|attribute|module named) '([\w.]+)'", error)
            for edit in edits
            if any(name in test.after for test in tests)
        )
    failing = "\n".join(line for line in output.splitlines() if is_assertion(line.lstrip()))
    is_new = any(
        name in failing or name.replace(" ", "_") in failing
        for test in tests
        for name in _test_names(test.after) - _test_names(test.before)
    )
    return is_new or (bool(earlier) and (only_tests_mended or len(tests) == len(earlier)))


def _test_names(code: str) -> set[str]:
    return {"".join(groups) for groups in _TEST_NAME.findall(code)}
