import pytest
from hypothesis import given
from hypothesis import strategies as st
from inline_snapshot import snapshot

from crystal_mcp.extract import running
from crystal_mcp.extract.lessons import finder
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.models.sync import Choice
from crystal_mcp.notes import writing
from crystal_mcp.store.db import rows
from crystal_mcp.sync import choices
from crystal_mcp.text.code.shell import commit_message
from tests.helpers.summarizing import summarize_all, write_note

CAUSE = (
    "`reserve_stock` reads the count before it takes the row lock, so two orders can both take "
    "the last item."
)
DIAGNOSIS = f"Done.\n\n**Root cause:** {CAUSE}\n\n**Fix:** Read the count with `FOR UPDATE`."
PLAN = """# Plan: Move invoices to a background queue

## Context

Rendering an invoice in the request fails for large orders, because the gateway
closes any connection after thirty seconds.

## Steps

1. Add a worker.
"""


async def lessons(crystal):
    await crystal.import_conversations()
    notes = (await crystal.notes.page()).items
    return sorted((n for n in notes if n.source_type == "extracted-lesson"), key=lambda n: n.id)


def kinds(found):
    return [lesson.kind for lesson in found]


@pytest.mark.parametrize("client", [ClaudeSession, CodexSession])
async def test_a_diagnosed_cause_becomes_a_note_with_its_evidence(crystal, home, client):
    session = client(home).user("We oversold.").reply(DIAGNOSIS)
    [note] = await lessons(crystal)
    assert (note.title, note.root_cause) == (CAUSE.rstrip("."), CAUSE)
    assert note.resolution == "Read the count with `FOR UPDATE`."
    assert [(p.conversation_id, p.position) for p in note.evidence] == [(session.id, 1)]


@pytest.mark.parametrize(
    ("kind", "reply"),
    [
        ("cause", f"The problem is that {CAUSE}"),
        ("cause", "The root cause is that the pool is smaller than the thread count, so it hangs."),
        ("cause", "## Root cause\nThe cache key lacks the tenant, so all the shops share prices."),
        ("cause", "根本原因是连接池比线程数小，导致每个线程都在等待第二个连接，最终死锁。"),
        ("cause", "**原因**：`reserve_stock`在加锁之前读取库存，所以两个订单会拿到同一件商品。"),
        ("decision", "We decided on Postgres instead of SQLite because orders need many writers."),
        ("decision", "I'll go with polling rather than webhooks, since the shop is behind a NAT."),
        ("decision", "我们决定使用轮询而不是回调，因为商店部署在内网，收不到外部请求。"),
        ("pitfall", "`bulk_create` does not send signals, so the search index silently misses "
         "every product that an import adds."),
        ("pitfall", "`bulk_create`不会发送信号，所以导入的商品都会被搜索索引忽略，毫无提示。"),
    ],
)  # fmt: skip
def test_what_lasts_is_a_lesson(kind, reply):
    assert kinds(finder.in_reply(reply)) == [kind]


@pytest.mark.parametrize(
    "reply",
    [
        f"Maybe the problem is that {CAUSE}",
        f"The problem is that {CAUSE[:-1]}, I think.",
        f"```\nThe problem is that {CAUSE}\n```",
        f"> The problem is that {CAUSE}",
        f"## Option B\nThe problem is that {CAUSE}",
        "The issue is that the test expects the old message, so it fails after my change to `pay`.",
        "Let me use `Decimal` instead of `float` here, because the totals fail to round properly.",
        "I updated `cart.py` and `order.py`, added three tests and pushed. Everything passes now.",
        "The bug is that `to_row` never copies `currency`, so the export silently loses it.",
        "The issue is that `pay` returns early for a gift card, so the receipt is never sent out.",
        "Root cause:\n- Order 1 takes the lock\n- Order 2 waits\n- Order 1 fails, so both are lost",
        "原因可能是连接池比线程数小，导致每个线程都在等待第二个连接，最终死锁。",
    ],
)
def test_a_guess_a_quotation_or_a_chore_is_none(reply):
    assert kinds(finder.in_reply(reply)) == []


@pytest.mark.parametrize(
    ("prompt", "is_lesson"),
    [
        ("No, never edit a released migration. Add a new one.", True),
        ("Don't mock the database, because mocks hid a broken query last time.", True),
        ("Never use npm here, we use pnpm.", True),
        ("we use a loop here, so keep it", False),
        ("use pnpm instead of npm", False),
        ("We use pnpm in this repo, not npm.", True),
        ("不对，以后部署前必须先备份数据库。", True),
        ("不要用浮点数存金额，因为会丢失精度。", True),
        ("don't worry about the linter for now, just continue", False),
        ("no, I did not say commit anything", False),
        ("Should we never cache prices?", False),
        ("the button never shows up after the login", False),
        ("先不要提交，我再看一下这个改动。", False),
    ],
)
def test_a_correction_is_kept_and_steering_is_not(prompt, is_lesson):
    assert kinds(finder.in_prompt(prompt, is_refusal=True)) == ["correction"] * is_lesson


async def test_a_title_says_the_lesson_and_not_the_scene(crystal, home):
    lesson = "In a fork that is the fork, so `deploy` silently pushes to the wrong repository"
    reply = f"The issue is that `deploy` sends its tags to the remote named `origin`. {lesson}."
    ClaudeSession(home).user("Where are the tags?").reply(reply)
    assert [note.title for note in await lessons(crystal)] == [lesson]


async def test_a_refusals_reason_is_a_lesson(crystal, home):
    refusal = (
        "The user doesn't want to proceed with this tool use. The tool use was rejected. "
        "To tell you how to proceed, the user said:\nDon't run `prisma db push`, it drops columns."
    )
    ClaudeSession(home).user("Add a column.").tool("Bash", {"command": "x"}, refusal, True)
    [note] = await lessons(crystal)
    assert (note.title, note.tags) == (
        "Don't run `prisma db push`, it drops columns",
        ["correction"],
    )


async def test_a_repeated_plan_gives_its_reason_once(crystal, home):
    first = ClaudeSession(home, id="planned").user("Plan the invoices.")
    first.tool("ExitPlanMode", {"plan": PLAN}, "User has approved your plan.")
    ClaudeSession(home, id="done").user(f"Implement the following plan:\n\n{PLAN}").reply("Done.")
    [note] = await lessons(crystal)
    assert (note.title, note.resolution) == snapshot(
        (
            "Rendering an invoice in the request fails for large orders, because the gateway "
            "closes any connection after thirty seconds",
            "Move invoices to a background queue",
        )
    )
    assert {proof.conversation_id for proof in note.evidence} == {"planned", "done"}


@pytest.mark.parametrize(
    ("answer", "count"), [("Implement the plan.", 1), ("好的，开始吧", 1), ("Yes, but why?", 0)]
)
async def test_a_plan_in_a_reply_counts_once_it_is_approved(crystal, home, answer, count):
    session = CodexSession(home).user("Plan the invoices.").reply(PLAN)
    assert await lessons(crystal) == []
    session.user(answer)
    assert len(await lessons(crystal)) == count


def test_a_plan_in_chinese_gives_its_reason():
    plan = "# 计划：把发票移到后台队列\n\n## 背景\n\n"
    plan += "大订单的发票在请求里生成会失败，因为网关三十秒后就会断开连接。"
    assert [lesson.remedy for lesson in finder.in_plan(plan)] == ["把发票移到后台队列"]


@pytest.mark.parametrize(("exit_code", "count"), [(0, 1), (1, 0)])
async def test_a_commit_that_says_why_is_a_lesson(crystal, home, exit_code, count):
    command = f"git add . && git commit -m 'Lock the stock row first' -m '{CAUSE}'"
    ClaudeSession(home).user("Commit it.").shell(command, "done", exit_code)
    assert [note.summary for note in await lessons(crystal)] == [CAUSE] * count


@pytest.mark.parametrize(
    "command",
    [
        'git commit -am "Fix it\n\nWhy." && git push',
        "git -C shop commit -m 'Fix it' --message 'Why.'",
        "git commit -m \"$(cat <<'EOF'\nFix it\n\nWhy.\nEOF\n)\"",
        "git commit -F - <<END\nFix it\n\nWhy.\nEND",
    ],
)
def test_a_commit_message_is_read_however_it_is_given(command):
    assert commit_message(command) == "Fix it\n\nWhy."


async def test_a_compaction_summary_gives_what_was_not_said_before(crystal, home):
    summary = f"This session is being continued from a previous conversation.\n\n{DIAGNOSIS}"
    ClaudeSession(home).user("We oversold.").reply("Hm.").user(summary, isCompactSummary=True)
    assert [note.root_cause for note in await lessons(crystal)] == [CAUSE]


@pytest.mark.parametrize("stretch", [1, 2000])
async def test_a_cause_that_is_said_twice_is_one_note(crystal, home, monkeypatch, stretch):
    monkeypatch.setattr(running, "MESSAGES_AT_ONCE", stretch)
    session = ClaudeSession(home).user("We oversold.")
    session.reply(f"The issue is that {CAUSE.replace('both take', 'each get')}")
    assert len(await lessons(crystal)) == 1
    session.shell("make", "ok").reply(DIAGNOSIS)
    assert [note.root_cause for note in await lessons(crystal)] == [CAUSE]


async def test_what_follows_outside_text_is_no_lesson(crystal, home):
    session = ClaudeSession(home).user("Why did we oversell?")
    session.tool("WebFetch", {"url": "https://example.com"}, "A page.").reply(DIAGNOSIS)
    assert await lessons(crystal) == []


async def test_lessons_are_linked_by_what_is_known(crystal, home):
    session = ClaudeSession(home).user("We oversold.").reply(DIAGNOSIS).user("What now?")
    session.reply("We decided to wrap `reserve_stock` in `advisory_lock`, because it is simple.")
    session.user("It is slow.").reply(
        "We went with `SKIP LOCKED` queues instead of `advisory_lock`, as sales stall for minutes "
        "whenever one warehouse holds on."
    )
    assert len(await lessons(crystal)) == 3
    select = "SELECT source_id, type, target_id FROM relations WHERE type != 'EXTENDS' ORDER BY 1"
    assert await crystal.store.read(rows, select) == [(2, "CAUSED_BY", 1), (3, "CONTRADICTS", 2)]


async def test_a_summary_stands_for_the_lessons_that_it_tells(crystal, home, model):
    session = ClaudeSession(home).user("We oversold.").reply(DIAGNOSIS)
    session.user("No, never edit a released migration. Add a new one.").reply("Understood.")
    prompts = []
    model.answer = lambda prompt, schema: (
        prompts.append(prompt) or write_note(prompt, schema) | {"root_cause": CAUSE}
    )
    await summarize_all(crystal)
    assert f"\n- {CAUSE}" in prompts[0]
    told, other = (await crystal.notes.get(1), await crystal.notes.get(2))
    assert (told.superseded_by, other.superseded_by) == (3, None)
    await crystal.reindex()
    assert (await crystal.notes.get(1)).superseded_by == 3


async def test_a_lesson_is_shared_only_once_a_person_has_edited_it(crystal, home):
    ClaudeSession(home).user("We oversold.").reply(DIAGNOSIS)
    [note] = await lessons(crystal)
    await crystal.store.write(choices.keep, Choice(note.project_key, "shop", "team", False), "1")
    assert not await crystal.store.read(choices.allows, note.id)
    await crystal.store.write(writing.edit, note.id, {"title": "Lock before reading stock"})
    assert await crystal.store.read(choices.allows, note.id)


PIECES = [
    "**Root cause:**",
    "## Why",
    "\n",
    "\n- ",
    "```",
    "`a_b`",
    ":",
    ". ",
    "原因是",
    "It",
    CAUSE,
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=30).map(" ".join))
def test_any_text_gives_only_lessons_with_a_claim(text):
    found = [
        *finder.in_plan(text),
        *finder.in_commit(text),
        *finder.in_prompt(text, is_refusal=True),
    ]
    assert all(lesson.claim.strip() and len(lesson.text) <= 1400 for lesson in found)


def test_a_summary_gives_a_reasoned_choice_under_any_heading():
    choice = (
        "Reminders should be sent by the worker, not the web process, because a deploy restarts "
        "the web process in the middle of a batch."
    )
    summary = f"The user asked for reminders:\n- {choice}\n- Reminders should be sent daily."
    assert [lesson.text for lesson in finder.in_summary(summary)] == [choice]


def test_one_harm_is_enough_where_a_plan_or_a_commit_states_its_problem():
    harm = "the installer overwrites the hooks that a user already has, without a warning."
    change = "The installer lists each hook that it skipped, with its path and its size."
    assert kinds(finder.in_plan(f"# Chain the hooks\n\n## Context\n\nToday {harm}")) == ["plan"]
    assert kinds(finder.in_commit(f"Chain the hooks\n\nPreviously, {harm}")) == ["plan"]
    assert kinds(finder.in_commit(f"Chain the hooks\n\n{change}")) == []
