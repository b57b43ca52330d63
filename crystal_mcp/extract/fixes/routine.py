"""Tells a fix worth keeping from the routine of writing code, and from silencing a check."""

import re
from collections import Counter
from collections.abc import Sequence

from crystal_mcp.text.code import languages
from crystal_mcp.text.code.diffs import Hunk
from crystal_mcp.text.code.signatures import file_named, is_specific, signature

_GO_TESTS_FAILED = re.compile(r"FAIL\t\S+\t\d|--- FAIL")
_GO_VERDICT = re.compile(r"--- FAIL|panic: |fatal error: ")
_TEST_FILE = re.compile(r"(?:^|[/\\])(?:tests?[/\\_]|__tests__)|[._](?:test|spec)\.|Tests?\.\w+$")
_MEANT_TO_FAIL = re.compile(
    r"(?i)fail\w* as expected|expected (?:to fail|failure)|\bTDD\b|\bred phase|(?-i:\bRED\b)"
    r"|[如符合]+预期.{0,4}失败|预期.{0,4}失败"
)
_MISSING_NAME = re.compile(
    r"(?:import name|attribute|module named) '([\w.]+)'|(\w+)\)? is not a (?:function|constructor)"
)
_CHECKER_SETTINGS = re.compile(
    r"(?:eslint|golangci|ruff|flake8|pylintrc|mypy|tsconfig|clippy|rubocop|biome)[^/\\]*$"
    r"|(?:pyproject\.toml|setup\.cfg|tox\.ini|Cargo\.toml)$"
)
_TURNS_OFF = re.compile(
    r"""(?i)ignore|disable|exclu[ds]|["'](?:off|allow)["']|skipLibCheck"""
    r"""|(?:strict|noImplicit|noUnused|disallow|warn_)\w*"? ?[:=] ?false"""
)
_SKIPS_CHECKS = re.compile(r"--no-verify\b|\b(?:SKIP=|HUSKY=0)|--exit-zero|--ignore[= ]|-W ?ignore")


def worth_keeping(errors: Sequence[str], output: str, earlier: Sequence[Hunk]) -> list[str]:
    """The errors that someone may meet again. `earlier` is what the agent had just written."""
    if errors and languages.STYLE.search(errors[0]) and not file_named(errors[0]):
        return []
    if _GO_TESTS_FAILED.search(output):  # Go then prints the logs of the passing tests too
        errors = [error for error in errors if file_named(error) or _GO_VERDICT.match(error)]
    slips = [error for error in errors if earlier and languages.SLIP.search(error)]
    return [
        error
        for error in errors
        if error not in slips
        # When the code does not compile, the lines that point at no file only echo that.
        and (not slips or file_named(error) or languages.lint_rule(error))
        and not languages.STYLE.search(error)
        and not languages.ECHO.match(error)
        and is_specific(signature(error))
    ]


def is_failed_test(error: str) -> bool:
    return bool(languages.FAILED_TEST.match(error))


def is_test_writing(
    error: str, output: str, earlier: Sequence[Hunk], edits: Sequence[Hunk], said: str
) -> bool:
    """Whether a test failed because it was new, or because it had to follow the code."""
    if _MEANT_TO_FAIL.search(said):
        return True
    tests = [edit for edit in earlier if _is_test(edit)]
    only_tests_mended = bool(edits) and all(map(_is_test, edits))
    if not is_failed_test(error):
        # A test of code that is not written yet fails on its import or its first call.
        return any(
            name in edit.after and name not in edit.before
            for name in map("".join, _MISSING_NAME.findall(error))
            for edit in edits
            if any(name in test.after for test in tests)
        )
    failing = "\n".join(line for line in output.splitlines() if is_failed_test(line.lstrip()))
    is_new = any(
        name in failing or name.replace(" ", "_") in failing
        for test in tests
        for name in _test_names(test.after) - _test_names(test.before)
    )
    return is_new or (bool(earlier) and (only_tests_mended or len(tests) == len(earlier)))


def weakens_tests(edits: Sequence[Hunk], error: str) -> bool:
    """Whether the edits skip a test, or leave fewer assertions than there were."""

    def count(pattern: re.Pattern[str], sides: Sequence[str]) -> int:
        lines = (line.strip() for side in sides for line in side.splitlines())
        return sum(bool(pattern.search(line)) for line in lines if not is_comment(line))

    before, after = [edit.before for edit in edits], [edit.after for edit in edits]
    if count(languages.SKIP, after) > count(languages.SKIP, before):
        return True
    if languages.lint_rule(error):
        return False  # satisfying a linter may well make a check needless
    only_deletes_from_tests = bool(edits) and all(
        _is_test(edit) and all(map(is_comment, edit.added)) for edit in edits
    )
    return count(languages.ASSERTION, after) < count(languages.ASSERTION, before) or (
        only_deletes_from_tests and is_failed_test(error)
    )


def suppressions(edit: Hunk) -> list[str]:
    """What an edit adds to silence a checker: directives in code, or lines of its settings."""
    if _CHECKER_SETTINGS.search(edit.path) and edit.added:
        is_shared_file = edit.path.endswith(("pyproject.toml", "setup.cfg", "Cargo.toml"))
        if _TURNS_OFF.search(" ".join(edit.added) if is_shared_file else edit.after):
            return ["settings"]
    before, after = (Counter(languages.SUPPRESSION.findall(side)) for side in edit[1:])
    return list(after - before)


def skips_checks(command: str) -> bool:
    return bool(_SKIPS_CHECKS.search(command) or languages.SKIP.search(command))


def is_comment(line: str) -> bool:
    return bool(re.match(r"//|/?\*|#(?!!?\[|include|define)", line))


def _is_test(edit: Hunk) -> bool:
    """Rust keeps its tests beside the code."""
    return bool(_TEST_FILE.search(edit.path)) or "#[test]" in edit.after


def _test_names(code: str) -> set[str]:
    return {"".join(groups) for groups in languages.TEST_NAME.findall(code)}
