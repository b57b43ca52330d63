from contextlib import closing

import pytest

from crystal_mcp.extract.fixes.finding import Change, find
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.store.db import connect, one

ERROR = "ValueError: unknown currency 'eur'"
MISSING = "ModuleNotFoundError: No module named 'yaml'"
CART = "/home/dev/shop/cart.py"


@pytest.fixture
def session(home):
    return ClaudeSession(home).user("Get the checkout working.")


@pytest.fixture
def fixes(crystal, tmp_path):
    async def fixes(session, since=0):
        await crystal.import_conversations()
        with closing(connect(tmp_path / "data")) as db:
            return find(db, one(db, "SELECT id FROM sessions WHERE uid = ?", session.id), since)

    return fixes


def mend(session):
    return session.edit(CART, "RATES[code]", "RATES[code.upper()]")


@pytest.mark.parametrize("client", [ClaudeSession, CodexSession])
async def test_a_failure_an_edit_and_a_pass_make_a_card(home, fixes, client):
    session = client(home).user("Checkout is down.").shell("pytest", ERROR, 1)
    session.reply("It fails because the rates are keyed in upper case. Let me check the rest.")
    mend(session).shell("pytest -q", "3 passed")
    assert [vars(fix) for fix in await fixes(session)] == [
        {
            "title": ERROR,
            "command": "pytest",
            "errors": [ERROR],
            "explanation": "It fails because the rates are keyed in upper case.",
            "changes": [Change(CART, "-RATES[code]\n+RATES[code.upper()]")],
            "files": [CART],
            "failed_at": 2,
            "passed_at": 7,
            "evidence": [2, 3, 4, 7],
        }
    ]


async def test_a_pipe_does_not_hide_a_failure(session, fixes):
    session.shell("pytest 2>&1 | tail -5", ERROR)
    mend(session).shell("pytest 2>&1 | head", ERROR)
    assert await fixes(session) == []
    session.shell("pytest | grep Warning", "")
    assert await fixes(session) == []
    session.shell("cd /home/dev/shop && pytest | tail", "3 passed")
    assert [fix.errors for fix in await fixes(session)] == [[ERROR]]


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
    assert [fix.changes for fix in await fixes(session)] == [[Change(None, commands[0])]]


async def test_attempts_that_were_undone_are_left_out(session, fixes):
    session.shell("pytest", ERROR, 1).edit(CART, "strict = True", "strict = False")
    session.shell("pytest", ERROR, 1).edit(CART, "strict = False", "strict = True")
    session.tool("Edit", {"file_path": CART, "old_string": "a", "new_string": "b"}, "No", True)
    mend(session).shell("pytest", "3 passed")
    [fix] = await fixes(session)
    assert fix.changes == [Change(CART, "-RATES[code]\n+RATES[code.upper()]")]


async def test_each_error_on_the_way_gets_a_card(session, fixes):
    session.shell("pytest", MISSING, 1).shell("pip install pyyaml", "done")
    mend(session.shell("pytest", ERROR, 1)).shell("pytest", "3 passed")
    assert [(fix.title, fix.changes[0].path) for fix in await fixes(session)] == [
        (MISSING, None),
        (ERROR, CART),
    ]


async def test_a_linters_complaint_is_explained_by_the_file_it_names(session, fixes):
    session.shell("ruff check", "cart.py:3:9: B006 Do not use mutable argument defaults", 1)
    session.edit("/home/dev/shop/README.md", "Shop", "The shop")
    session.edit(CART, "items=[]", "items=()").shell("ruff check", "")
    assert [fix.files for fix in await fixes(session)] == [[CART]]


async def test_a_typo_or_a_flaky_rerun_is_no_fix(session, fixes):
    session.shell("pytset", "bash: pytset: command not found", 127).shell("pytest", ERROR, 1)
    session.shell("git status", "clean").shell("sleep 5 && pytest", "3 passed")
    assert await fixes(session) == []


@pytest.mark.parametrize("other", ["pytest -k other", "ruff check", "cd ../api && pytest"])
async def test_another_command_passing_proves_nothing(session, fixes, other):
    mend(session.shell("cd shop && pytest", ERROR, 1)).shell(other, "fine")
    assert await fixes(session) == []


async def test_a_run_that_did_not_finish_proves_nothing(session, fixes):
    mend(session.shell("pytest", ERROR, 1)).shell("pytest", "Command running in background: 1")
    assert await fixes(session) == []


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
    assert await fixes(session) == []


@pytest.mark.parametrize(("own_edit", "cards"), [(True, 0), (False, 1)])
async def test_an_undefined_name_is_a_slip_only_in_fresh_code(session, fixes, own_edit, cards):
    if own_edit:
        session.edit("cart.go", "return 0", "return money.Sum(items)")
    session.shell("go build", "./cart.go:9:2: undefined: money.Sum", 1)
    session.edit("cart.go", "money.Sum", "money.Total").shell("go build", "")
    assert len(await fixes(session)) == cards


async def test_what_other_tests_log_is_not_taken_for_the_error(session, fixes):
    session.shell("go test ./... | tail -3", "Error: mail server is down\nFAIL\tshop\t0.2s\nFAIL")
    session.edit("cart.go", "total - 1", "total").shell("go test ./...", "ok")
    assert await fixes(session) == []


async def test_a_card_stays_small(session, fixes):
    session.shell("pytest", ERROR, 1).reply("It fails because of the currency. " + "word " * 900)
    for number in range(20):
        session.edit(CART, f"rate_{number};", f"value = {number}\n" * 500)
    [fix] = await fixes(session.shell("pytest", "3 passed"))
    assert len(repr(fix)) < 8000


async def test_an_append_gives_only_the_fixes_that_it_completes(session, fixes):
    assert await fixes(mend(session.shell("pytest", ERROR, 1))) == []
    [fix] = await fixes(session.shell("pytest", "3 passed"), since=5)
    assert await fixes(session.shell("pytest", "3 passed"), since=fix.passed_at + 1) == []
