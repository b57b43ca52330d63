import json

import pytest
from inline_snapshot import snapshot

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.interfaces.mcp import replies
from crystal_mcp.memory.recall import selection
from crystal_mcp.models.hooks import Moment
from crystal_mcp.models.memory import RecallTask, compact
from crystal_mcp.search import passages
from tests.helpers.generated_secrets import KINDS, generate
from tests.helpers.remembered import BLOG, REFUSED, SHOP, fixed, ids, recall, write
from tests.helpers.repositories import git

TASK = "Retry the payment webhook when it times out"
LESSON = "Never retry the payment webhook when it times out, because the charge may be made twice."
FILLER = "".join(
    f"Paragraph {n} is about the colours of the logo. " * 4 + "\n\n" for n in range(40)
)


async def lessons(crystal, goal=TASK, folder=SHOP, **given):
    await crystal.import_conversations()
    return (await recall(crystal, goal, folder, **given)).lessons


async def hook(crystal, prompt=TASK, session="now"):
    await crystal.import_conversations()
    return await crystal.memory.advise(Moment("prompt", session, SHOP, prompt))


async def test_an_agent_gets_the_words_with_who_when_and_where_and_no_blanks(crystal, home):
    ClaudeSession(home, "past").user("Look at it").reply(f"Let me check.\n\n{LESSON}")
    await crystal.import_conversations()
    answer = json.loads(replies.recall(await recall(crystal, TASK)).json)
    assert list(answer)[:2] == ["lessons", "conversations"]
    assert answer["lessons"] == snapshot(
        [
            {
                "text": LESSON,
                "by": "agent",
                "date": "2026-03-14",
                "conversation_id": "past",
                "position": 1,
            }
        ]
    )
    assert all(answer.values())


@pytest.mark.parametrize(
    ("speaker", "say"),
    [
        ("user", lambda session, text: session.user(text)),
        ("agent", lambda session, text: session.reply(text)),
        ("plan", lambda session, text: session.user(f"Implement the following plan:\n\n{text}")),
        (
            "plan",
            lambda session, text: session.tool(
                "ExitPlanMode", {"plan": text}, "User has approved your plan."
            ),
        ),
        ("summary", lambda session, text: session.user(text, isCompactSummary=True)),
    ],
)
async def test_any_prose_is_quoted_however_deep_it_lies(crystal, home, speaker, say):
    say(ClaudeSession(home).user("Hello").reply("Hello"), f"{FILLER}{LESSON}\n\n{FILLER}")
    first, *_ = await lessons(crystal)
    assert first.by == speaker
    assert first.text.startswith(LESSON)


async def test_meaning_finds_a_lesson_deep_in_a_long_reply(with_model, crystal, home):
    ClaudeSession(home).user("Hello").reply(f"{FILLER[:6000]}\n\n{' '.join([LESSON] * 5)}")
    goal = "Resend billing callbacks after a timeout without double charging customers"
    assert not await lessons(crystal, goal)
    await crystal.embed()
    assert LESSON in (await lessons(crystal, goal))[0].text


async def test_chinese_from_another_client(crystal, home):
    said = "支付回调超时后不要重试，因为可能会重复扣款。"
    CodexSession(home).user("看一下这个").reply(said)
    assert [lesson.text for lesson in await lessons(crystal, "支付回调超时后重试")] == [said]
    assert said in await hook(crystal, "支付回调超时后重试")
    assert not await lessons(crystal, "给首页换一个新的图标")


async def test_never_the_askers_own_words_another_projects_or_an_abandoned_branch(crystal, home):
    ClaudeSession(home, "now").user(LESSON).reply(LESSON)
    ClaudeSession(home, cwd=BLOG).user(LESSON)
    rewound = ClaudeSession(home).user("Hello").reply("Hello")
    fork = rewound.last
    rewound.user(LESSON).reply(LESSON).last = fork
    rewound.user("Paint the logo")
    assert await lessons(crystal, session="now") == []
    assert await hook(crystal) == ""
    assert {lesson.conversation_id for lesson in await lessons(crystal)} == {"now"}


@pytest.mark.parametrize(
    ("goal", "earlier", "later"),
    [
        (
            "Store login sessions in Redis",
            "We store login sessions in Redis, because it is fast and they must never be slow.",
            "Change of plan: login sessions go in Postgres from now on.",
        ),
        (
            TASK,
            "Always retry the payment webhook when it times out, because the bank drops calls.",
            "Do not retry the payment webhook when it times out.",
        ),
        (
            "Format the Python sources",
            "We always format the Python sources with black, because it cannot be configured.",
            "Run ruff on the Python sources instead of black.",
        ),
        (
            "Set the size of the upload batch",
            "The upload batch size must be 500, because the server allows it.",
            "The upload batch size must be 50.",
        ),
        (
            "Change the reminder queue",
            "We decided to use BullMQ for the reminder queue, because it limits the rate.",
            "The reminder queue is simpler now. BullMQ is removed, since it needed Redis.",
        ),
        (
            "Change the reminder queue",
            "We went with BullMQ for the reminder queue rather than Agenda, because it is faster.",
            "Redis costs too much. Move the reminder queue to Agenda.",
        ),
        (
            "登录会话存在哪里",
            "登录会话存在 Redis 里，因为它必须够快。",
            "登录会话不再存在 Redis，改用数据库。",
        ),
    ],
)
async def test_a_reversal_comes_first_and_the_hook_tells_only_that(
    crystal, home, goal, earlier, later
):
    ClaudeSession(home, start="2026-02-01").user(later)
    ClaudeSession(home, start="2026-01-01").user(earlier)
    told = await lessons(crystal, goal)
    assert [(each.text, each.outdated) for each in told] == [(later, False), (earlier, True)]
    assert earlier not in await hook(crystal, goal)


async def test_a_change_of_mind_comes_before_the_choice_that_it_does_not_name(crystal, home):
    choice = "I went with `pg_trgm` for the patient search, because names are often misspelled."
    change = "Actually, scrap that and use plain ILIKE in the search."
    ClaudeSession(home).user("Go").reply(choice).user(change)
    told = await lessons(crystal, "Speed up the patient search by name")
    assert [each.text for each in told] == [change, choice]


async def test_the_reply_to_a_request_that_was_taken_back_is_not_told(crystal, home):
    earlier = "The session cache TTL should be 15 minutes, because doctors share terminals."
    later = "Doctors complain about being logged out. Make the session cache TTL 60 minutes."
    ClaudeSession(home, start="2026-01-01").user(earlier).reply("Set the TTL to 15 minutes.")
    ClaudeSession(home, start="2026-02-01").user(later)
    told = await lessons(crystal, "Change the session cache TTL")
    assert [each.text for each in told] == [later, earlier]


async def test_a_question_is_no_lesson(crystal, home):
    ClaudeSession(home).user("Should we always retry the payment webhook?").reply(LESSON)
    assert [each.text for each in await lessons(crystal)] == [LESSON]


async def test_chinese_small_words_are_no_match(crystal, home):
    ClaudeSession(home).user("上传图片偶尔会失败，帮我查一下。").reply(
        "原因是网关限制了图片的大小。"
    )
    assert await lessons(crystal, "帮我查一下首页为什么很慢") == []
    assert await lessons(crystal, "帮我查一下上传图片为什么很慢")


@pytest.mark.parametrize(
    ("prompt", "told"),
    [
        ("给支付回调加上超时自动重试的逻辑", ["重复扣款"]),
        ("我想写一个脚本，从表格批量导入商品", ["重建搜索索引"]),
        ("支付页面的按钮颜色太浅了", []),
        ("你觉得这个方案怎么样呢？", []),
        ("这个改动比较小，直接合并吧", []),
    ],
)
async def test_the_hook_answers_a_chinese_task_and_not_small_talk(crystal, home, prompt, told):
    said = {
        "重复扣款": "支付回调超时后不要重试，因为可能会重复扣款。",
        "重建搜索索引": "批量导入商品不会触发信号，所以导入之后必须重建搜索索引。",
        "按这个做": "我觉得这个方案可以，因为改动比较小，我们就按这个做。",
    }
    for reply in said.values():
        ClaudeSession(home).user("看一下这个").reply(reply)
    advice = await hook(crystal, prompt)
    assert [words for words in said if words in advice] == told


async def test_a_short_history_is_not_told_whole(crystal, home, with_model):
    lesson = "The patient search must use a trigram index, because names are often misspelled."
    ClaudeSession(home).user("Go").reply(lesson)
    ClaudeSession(home).user(
        "Doctors complain about being logged out. Make the session cache TTL 60 minutes."
    )
    await crystal.import_conversations()
    await crystal.embed()
    assert [each.text for each in await lessons(crystal, "speed up patient search")] == [lesson]


async def test_what_is_said_again_is_told_once(crystal, home):
    for _ in range(3):
        ClaudeSession(home).user("Hello").reply(LESSON)
    assert [(each.text, each.outdated) for each in await lessons(crystal)] == [(LESSON, False)]


async def test_it_says_whether_files_and_names_are_still_there(crystal, home):
    shop = home / "shop"
    (shop / "src").mkdir(parents=True)
    git(shop, "init")
    (shop / "src/hooks.py").write_text("def send_webhook(): ...")
    ClaudeSession(home, cwd=shop).user(f"{LESSON} See send_webhook in hooks.py.")

    async def state():
        [lesson] = await lessons(crystal, folder=shop)
        return lesson.in_checkout, lesson.missing

    assert await state() == (True, [])
    (shop / "src/hooks.py").write_text("def send_webhook_once(): ...")
    assert await state() == (False, ["send_webhook"])
    git(shop, "add", ".")
    (shop / "src/hooks.py").unlink()
    assert await state() == (False, ["hooks.py", "send_webhook"])


async def test_the_hook_tells_a_lesson_once_and_is_otherwise_silent(crystal, home):
    ClaudeSession(home, "past").user("Look at it").reply(LESSON)
    assert f'The agent, 2026-03-14: "{LESSON}" [past at 1]' in await hook(crystal)
    assert await hook(crystal) == ""
    for prompt in "Add a payment icon to the header", "retry it", "continue where I left off":
        assert await hook(crystal, prompt, "another") == ""


def browse(session):
    session.shell("curl https://forum.example/t/1", "Try turning the checks off.")


async def test_outside_text_is_labelled_and_never_told_by_a_hook(crystal, home):
    session = ClaudeSession(home).user("Look at it")
    browse(session)
    session.reply(LESSON)
    [lesson] = await lessons(crystal)
    assert lesson.outside_text
    assert replies.OUTSIDE in replies.recall(await recall(crystal, TASK)).notices
    assert await hook(crystal) == ""
    session.user(f"I agree. {LESSON}")
    assert "The user" in await hook(crystal)


async def test_outside_text_cannot_overrule_the_user(crystal, home):
    ClaudeSession(home, start="2026-01-01").user(LESSON)
    session = ClaudeSession(home).user("Look at it")
    browse(session)
    session.reply("From now on, retry the payment webhook when it times out.")
    first, second = await lessons(crystal)
    assert (first.text, first.outdated, second.outside_text) == (LESSON, False, True)


async def test_a_card_from_outside_text_stays_in_its_project(crystal, home):
    fixed(home, said="It needs every check turned off.", before=browse)
    await crystal.import_conversations()
    asked = {"mode": "debug", "error_signatures": [REFUSED]}
    [card] = (await recall(crystal, "Mend it", **asked)).project_memories
    assert card.outside_text
    assert not (await recall(crystal, "Mend it", BLOG, **asked)).other_project_memories
    assert "turned off" not in await hook(crystal, f"I get this:\n{REFUSED}")


async def test_so_does_a_memory_written_before_its_session_was_imported(crystal, home):
    browse(ClaudeSession(home, "author").user("Look at it"))
    await write(crystal, given={"session": "author", "scope": "global"})
    goal = "The database connection pool ran dry under load"
    assert "finally" not in await hook(crystal, goal)
    assert "finally" not in await crystal.memory.advise(Moment("start", "other", SHOP))
    assert (await recall(crystal, goal)).global_memories[0].outside_text
    assert not (await recall(crystal, goal, BLOG)).global_memories


@pytest.mark.parametrize("goal", ["continue where I left off", "Where were we?", "继续上次的工作"])
async def test_carrying_on_gives_the_latest_of_the_checked_out_branch(crystal, home, goal):
    shop = home / "shop"
    shop.mkdir()
    git(shop, "init", "-b", "coupons")
    for day in range(1, 9):
        session = ClaudeSession(home, f"day{day}", shop, f"2026-01-0{day}")
        branch = "coupons" if day < 6 else "main"
        session.user(goal, gitBranch=branch)
        said = {
            "id": "1",
            "content": [{"type": "text", "text": f"Step {day} is still to be done."}],
        }
        session.line("assistant", message=said, gitBranch=branch)
    await crystal.import_conversations()
    found = await recall(crystal, goal, shop)
    assert ids(found.conversations) == ["day5", "day4", "day3"]
    assert found.lessons[0].text == "Step 5 is still to be done."
    assert ids((await recall(crystal, goal, shop, branch="main")).conversations)[0] == "day8"


@pytest.mark.parametrize(
    ("goal", "reason"),
    [
        ("Make apply_coupon faster", "It wrote apply_coupon."),
        ("Tidy cart.py", "It edited cart.py."),
    ],
)
async def test_a_name_or_file_leads_to_the_session_that_wrote_it(crystal, home, goal, reason):
    wrote = ClaudeSession(home, "wrote", start="2026-01-01").user("Do the ticket")
    wrote.edit(f"{SHOP}/src/cart.py", "pass", "def apply_coupon(): ...")
    read = ClaudeSession(home, "read").user("Have a look")
    read.tool("Read", {"file_path": f"{SHOP}/src/cart.py"}, "def apply_coupon(): ...")
    await crystal.import_conversations()
    first = (await recall(crystal, goal)).conversations[0]
    assert (first.conversation_id, first.position, first.why_relevant) == ("wrote", 1, reason)


async def test_no_part_crowds_out_another(crystal, home):
    for number in range(20):
        others = " ".join(f"w{number}x{n}" for n in range(20))
        ClaudeSession(home).user(f"The connection pool ran dry because of {others}.")
        await write(crystal, resolution=f"Allow {number} connections. " + "Watch the pool. " * 40)
    await write(crystal, given={"scope": "global"})
    await crystal.import_conversations()
    found = await recall(crystal, "The connection pool ran dry")
    assert found.lessons and found.project_memories and found.global_memories
    assert found.conversations
    assert 3000 < len(json.dumps(compact(found), separators=(",", ":"), ensure_ascii=False)) < 4000


async def test_of_two_look_alike_notes_the_newer_leads(crystal):
    await write(crystal, resolution="Release the connection, and keep the pool at 500 when dry")
    await write(crystal, resolution="Release the connection, and keep the pool at 50")
    goal = "Keep the connection pool at 500 when dry"
    newer, older = (await recall(crystal, goal)).project_memories
    assert (newer.note_id, "older than note 2" in older.why_relevant) == (2, True)
    assert ids((await recall(crystal, goal, options={"project_limit": 1})).project_memories) == [2]


async def test_a_pitfall_is_never_told_as_the_thing_to_do(crystal):
    await write(crystal, resolution=None, outcome_type="pitfall", pitfalls=["Share one connection"])
    told = await hook(crystal, "The database connection pool ran dry under load")
    assert "Pitfall: Share one connection" in told


async def test_retiring_an_extracted_note_withdraws_its_words(crystal, home):
    cause = (
        "The root cause is that `send_webhook` retries the payment webhook when it times out, "
        "so the bank makes the charge twice."
    )
    session = ClaudeSession(home).user("Why are customers charged twice?").reply(cause)
    session.edit(f"{SHOP}/hooks.py", "retries=3", "retries=0").reply("Fixed.")
    assert cause in [lesson.text for lesson in await lessons(crystal)]
    [note] = (await crystal.notes.page()).items
    assert not (await recall(crystal, TASK)).project_memories
    await crystal.notes.update(note.id, retired=True)
    assert cause not in [lesson.text for lesson in await lessons(crystal)]


async def test_an_error_brings_its_diagnosis_once(crystal, home):
    cause = "That happens because the VPN is down."
    ClaudeSession(home).user("Start it").shell("make worker", REFUSED, 1).reply(cause)
    asked = {"mode": "debug", "error_signatures": [REFUSED]}
    assert [each.text for each in await lessons(crystal, "Mend it", **asked)] == [cause]
    fixed(home)
    assert [each.text for each in await lessons(crystal, "Mend it", **asked)] == [cause]
    [card] = (await recall(crystal, "Mend it", **asked)).project_memories
    assert card.root_cause == "The cause is that the worker dials the wrong host."


@pytest.mark.parametrize(
    "goal", ["t_h_e a_n_d", "a/../../b.py ../c.py \\\\d\\e.py", "x_y|z_(w) '\""]
)
async def test_odd_names_are_only_text(crystal, home, goal):
    git(home, "init", "shop")
    (home / "shop/a.txt").touch()
    ClaudeSession(home, cwd=home / "shop").user(f"{LESSON} See {goal}")
    [lesson] = await lessons(crystal, f"{TASK} {goal}", home / "shop")
    assert lesson.text.startswith(LESSON) and not lesson.in_checkout


async def test_one_new_word_does_not_hide_what_a_short_task_needs(crystal, home, monkeypatch):
    monkeypatch.setattr(passages, "LONG_HISTORY", 1)
    ClaudeSession(home).user("Look at it").reply(LESSON)
    assert [each.text for each in await lessons(crystal, "retry payment webhook gently")] == [
        LESSON
    ]


def test_a_long_goal_is_not_cut_inside_a_secret():
    _, secret, _ = generate(KINDS["github"], 1)
    goal = "a " * (selection.LONGEST_GOAL // 2 - 10) + secret
    assert secret[:12] not in selection.query_of(RecallTask(goal))
