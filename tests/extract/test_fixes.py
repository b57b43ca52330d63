from pathlib import Path

import pytest

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.models.notes import Snippet
from crystal_mcp.text.code import languages
from crystal_mcp.text.code.signatures import error_lines, shows_failure

ERROR = "ValueError: unknown currency 'eur'"
MISSING = "ModuleNotFoundError: No module named 'yaml'"
CART = "/home/dev/shop/cart.py"
TEST = "/home/dev/shop/tests/test_cart.py"
MENDED = Snippet("-RATES[code]\n+RATES[code.upper()]", "diff", CART)
OUTPUTS = Path(__file__).with_name("outputs")


@pytest.fixture
def session(home):
    return ClaudeSession(home).user("Get the checkout working.")


@pytest.fixture
def fixes(crystal):
    async def fixes():
        await crystal.import_conversations()
        return sorted((await crystal.notes.page()).items, key=lambda card: card.id)

    return fixes


def mend(session):
    return session.edit(CART, "RATES[code]", "RATES[code.upper()]")


@pytest.mark.parametrize("client", [ClaudeSession, CodexSession])
async def test_a_failure_an_edit_and_a_pass_make_a_card(home, fixes, client):
    session = client(home).user("Checkout is down.").shell("pytest", ERROR, 1)
    session.reply("It fails because the rates are keyed in upper case. Let me check the rest.")
    mend(session).shell("pytest -q", "3 passed")
    [card] = await fixes()
    assert (card.title, card.error_signatures, card.code_snippets) == (ERROR, [ERROR], [MENDED])
    assert card.root_cause == "It fails because the rates are keyed in upper case."
    assert [proof.position for proof in card.evidence] == [2, 3, 4, 7]


async def test_a_pipe_does_not_hide_a_failure(session, fixes):
    session.shell("pytest 2>&1 | tail -5", ERROR)
    mend(session).shell("pytest 2>&1 | head", ERROR)
    assert await fixes() == []
    session.shell("pytest | grep Warning", "")
    assert await fixes() == []
    session.shell("cd /home/dev/shop && pytest | tail", "3 passed")
    assert [fix.error_signatures for fix in await fixes()] == [[ERROR]]


@pytest.mark.parametrize(
    "commands",
    [
        ["pip install pyyaml", "python app.py"],
        ["uv sync && python app.py"],
        ["PYTHONPATH=vendor python app.py"],
        ["python app.py --no-config"],
    ],
)
async def test_a_command_can_be_the_fix(session, fixes, commands):
    session.shell("python app.py", MISSING, 1).shell("ls", "app.py")
    for command in commands:
        session.shell(command, "done")
    assert [fix.resolution for fix in await fixes()] == [f"Ran `{commands[0]}`."]


async def test_attempts_that_were_undone_are_left_out(session, fixes):
    session.shell("pytest", ERROR, 1).edit(CART, "strict = True", "strict = False")
    session.shell("pytest", ERROR, 1).edit(CART, "strict = False", "strict = True")
    session.tool("Edit", {"file_path": CART, "old_string": "a", "new_string": "b"}, "No", True)
    mend(session).shell("pytest", "3 passed")
    [fix] = await fixes()
    assert fix.code_snippets == [MENDED]


async def test_each_error_on_the_way_gets_a_card(session, fixes):
    session.shell("pytest", MISSING, 1).shell("pip install pyyaml", "done")
    mend(session.shell("pytest", ERROR, 1)).shell("pytest", "3 passed")
    assert [(fix.title, fix.files_touched) for fix in await fixes()] == [
        (MISSING, []),
        (ERROR, [CART]),
    ]


async def test_a_linters_complaint_is_explained_by_the_file_it_names(session, fixes):
    session.shell("ruff check", "cart.py:3:9: B006 Do not use mutable argument defaults", 1)
    session.edit("/home/dev/shop/README.md", "Shop", "The shop")
    session.edit(CART, "items=[]", "items=()").shell("ruff check", "")
    assert [fix.files_touched for fix in await fixes()] == [[CART]]


async def test_a_typo_or_a_flaky_rerun_is_no_fix(session, fixes):
    session.shell("pytset", "bash: pytset: command not found", 127).shell("pytest", ERROR, 1)
    session.shell("git status", "clean").shell("sleep 5 && pytest", "3 passed")
    assert await fixes() == []


@pytest.mark.parametrize("other", ["pytest -k other", "ruff check", "cd ../api && pytest"])
async def test_another_command_passing_proves_nothing(session, fixes, other):
    mend(session.shell("cd shop && pytest", ERROR, 1)).shell(other, "fine")
    assert await fixes() == []


async def test_a_run_that_did_not_finish_proves_nothing(session, fixes):
    mend(session.shell("pytest", ERROR, 1)).shell("pytest", "Command running in background: 1")
    assert await fixes() == []


@pytest.mark.parametrize(
    "output",
    [
        "FAILED tests/test_cart.py::test_discount - AssertionError: no discount on gifts",
        "ImportError: cannot import name 'discount' from 'cart'",
    ],
)
async def test_red_then_green_is_no_fix(session, fixes, output):
    session.edit(CART, "import os", "import re")
    session.edit("/home/dev/shop/tests/test_cart.py", "", "def test_discount():\n    discount()")
    session.shell("pytest", output, 1).edit(CART, "", "def discount(): ...").shell("pytest", "ok")
    assert await fixes() == []


@pytest.mark.parametrize(("own_edit", "cards"), [(True, 0), (False, 1)])
async def test_an_undefined_name_is_a_slip_only_in_fresh_code(session, fixes, own_edit, cards):
    if own_edit:
        session.edit("cart.go", "return 0", "return money.Sum(items)")
    session.shell("go build", "./cart.go:9:2: undefined: money.Sum", 1)
    session.edit("cart.go", "money.Sum", "money.Total").shell("go build", "")
    assert len(await fixes()) == cards


async def test_what_other_tests_log_is_not_taken_for_the_error(session, fixes):
    session.shell("go test ./... | tail -3", "Error: mail server is down\nFAIL\tshop\t0.2s\nFAIL")
    session.edit("cart.go", "total - 1", "total").shell("go test ./...", "ok")
    assert await fixes() == []


async def test_a_card_stays_small(session, fixes):
    session.shell("pytest", ERROR, 1).reply("It fails because of the currency. " + "word " * 900)
    for number in range(20):
        session.edit(CART, f"rate_{number};", f"value = {number}\n" * 500)
    session.shell("pytest", "3 passed")
    [fix] = await fixes()
    assert len(repr([fix.root_cause, fix.code_snippets, fix.evidence])) < 12_000


@pytest.mark.parametrize(
    "reply",
    [
        "Let me fix the currency.",
        "Now later runs show the total too.",
        "I need to change the lookup because of this.",
        "We have a couple of issues.",
    ],
)
async def test_the_cause_is_left_empty_when_none_was_given(session, fixes, reply):
    mend(session.shell("pytest", ERROR, 1).reply(reply)).shell("pytest", "3 passed").reply(reply)
    assert [(card.root_cause, card.summary) for card in await fixes()] == [(None, "")]


async def test_a_cause_may_be_given_in_chinese(session, fixes):
    session.shell("pytest", ERROR, 1).reply("原因是汇率表的键是大写的。我来修改一下。")
    mend(session).shell("pytest", "3 passed")
    assert [card.root_cause for card in await fixes()] == ["原因是汇率表的键是大写的。"]


WRONG_TOTAL = "AssertionError: the total ignores the discount"


@pytest.mark.parametrize(
    ("error", "path", "before", "after"),
    [
        (WRONG_TOTAL, TEST, "pay()\nassert total == 4", "pay()"),
        (WRONG_TOTAL, TEST, "assert total == 4", "# assert total == 4"),
        (WRONG_TOTAL, TEST, "def test_total():", "@pytest.mark.skip\ndef test_total():"),
        (ERROR, TEST, "def test_total():", "@pytest.mark.xfail\ndef test_total():"),
        ("● cart › adds the prices", "a.test.js", "it('adds', f)", "it.skip('adds', f)"),
        ("● cart › adds the prices", "a.test.js", "pay()\nexpect(a).toBe(4)", "pay(1)"),
        ("--- FAIL: TestTotal (0.1s)", "a_test.go", "pay()", 't.Skip("flaky")\npay()'),
        ("--- FAIL: TestTotal (0.1s)", "a_test.go", "Want{\nCount: 1,\n}", "Want{\n}"),
        ("java.lang.AssertionError: no gift", "CartTest.java", "@Test", "@Disabled\n@Test"),
        ("cart.py:3:9: B006 Do not use mutable defaults", CART, "a=[]", "a=[]  # noqa: B006"),
        ("cart.py:3:9: B006 Do not use mutable defaults", "ruff.toml", "", 'ignore = ["B006"]'),
        ('cart.py:2: error: Need a stub for "yaml"', CART, "import a", "import a  # type: ignore"),
        ("a.ts(7,1): error TS2769: No overload matches", "a.ts", "f()", "// @ts-ignore\nf()"),
        ("3:9  error  Unexpected console  no-console", "a.js", "f()", "f() // eslint-disable-line"),
        ("a.go:9:2: Error is not checked (errcheck)", "a.go", "f()", "f() //nolint:errcheck"),
        ("error: large variant (clippy::large_enum)", "a.rs", "enum", "#[allow(warnings)]\nenum"),
    ],
)
async def test_silencing_a_check_is_no_fix(session, fixes, error, path, before, after):
    session.shell("make check", error, 1).edit(path, before, after).shell("make check", "")
    assert await fixes() == []


async def test_skipping_the_hooks_is_no_fix(session, fixes):
    session.shell("git push", "error: the pre-push hook rejected the licence header", 1)
    session.shell("git push --no-verify", "done")
    assert await fixes() == []


async def test_lint_fixes_fold_into_one_card_a_rule(crystal, session, fixes):
    session.shell("lint", "a.go:9:2: Error of `os.Chdir` is not checked (errcheck)", 1)
    session.edit("a.go", "os.Chdir(d)", "err = os.Chdir(d)").shell("lint", "")
    complaints = [
        "b.go:4:2: Error of `tree.Walk` is not checked (errcheck)",
        "b.go:7:2: G204: Subprocess launched with variable (gosec)",
        "b.go:8:2: os.Setenv() could be replaced by t.Setenv() (usetesting)",
    ]
    session.shell("lint", "\n".join(complaints), 1).edit("b.go", "tree.Walk()", "err = tree.Walk()")
    session.edit("b.go", "run(name)", "run(name) //nolint:gosec")
    session.edit("b.go", "os.Setenv(k, v)", "t.Setenv(k, v)").shell("lint", "")
    assert {
        card.title.partition(":")[0]: [s.code.rpartition("+")[2] for s in card.code_snippets]
        for card in await fixes()
    } == {
        "Lint rule errcheck": ["err = tree.Walk()", "err = os.Chdir(d)"],
        "Lint rule usetesting": ["t.Setenv(k, v)"],
    }
    another = "c.go:1:1: Error of `file.Close` is not checked (errcheck)"
    [found] = (await crystal.memory.fix(another, "/home/dev/shop")).project_memories
    assert found.title.startswith("Lint rule errcheck")


@pytest.mark.parametrize(
    ("tool", "rules"),
    [("ruff", {"F401", "E701"}), ("clippy", {"clippy::needless_return", "clippy::ptr_arg"})],
)
def test_a_rule_is_read_from_a_linters_real_output(tool, rules):
    output = (OUTPUTS / f"{tool}.txt").read_text("utf-8")
    assert shows_failure(output)
    assert set(map(languages.lint_rule, error_lines(output, 9))) - {None} == rules


@pytest.mark.parametrize(
    ("tool", "lasting"),
    [
        ("tsc", "Cannot find module 'left-pad'"),
        ("jest", "Cannot find module 'left-pad'"),
        ("pytest", "No module named 'stripe'"),
        ("mypy", "Library stubs not installed"),
        ("cargo", "unresolved import `serde`"),
        ("javac", "package com.google.gson does not exist"),
    ],
)
def test_in_real_output_only_the_missing_package_is_no_slip(tool, lasting):
    errors = error_lines((OUTPUTS / f"{tool}.txt").read_text("utf-8"), 99)
    slips = [error for error in errors if languages.SLIP.search(error)]
    others = [
        error
        for error in errors
        if error not in slips
        and not (languages.ECHO.match(error) or languages.FAILED_TEST.match(error))
    ]
    assert len(slips) >= 3
    assert [lasting in error for error in others] == [True]
