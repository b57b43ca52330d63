import polib
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crystal_mcp.config import Llm
from crystal_mcp.interfaces.assets import folder
from crystal_mcp.interfaces.dashboard.pages.translating import PUNCTUATION, Translator
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.llm import failures
from tests.helpers.core_messages import every_message, values_used

ENTRIES = polib.pofile(str(folder("web") / "locale/zh_Hans/LC_MESSAGES/core.po"), encoding="utf-8")
CATALOGUE = {entry.msgid: entry.msgstr for entry in ENTRIES.translated_entries()}
BRACKETS = " ({})"
in_chinese = Translator(CATALOGUE)


def test_every_message_that_a_page_can_show_has_its_chinese_and_none_is_unused():
    messages = every_message()

    assert {text: file for text, file in messages.items() if text not in CATALOGUE} == {}
    assert CATALOGUE.keys() - messages.keys() == {*PUNCTUATION, BRACKETS}


def test_each_entry_is_the_one_that_its_message_finds_and_shows_every_value():
    for english, chinese in CATALOGUE.items():
        values = [f"v{number}" for number in range(english.count("{}"))]
        assert values_used(chinese) == list(range(len(values))), english
        if english not in (*PUNCTUATION, BRACKETS):
            assert in_chinese(english.format(*values)) == chinese.format(*values)


def test_a_verdict_is_translated_clause_by_clause():
    verdict = (
        "Checked against this checkout: b.py (renamed from a.py) was removed; the fix is in c.py, "
        "which changed later, last in 1a2b3c4 on 2026-03-01; 2 more checked."
    )

    assert in_chinese(verdict) == (
        "已对照此工作副本检查：b.py（原名 a.py） 已被删除；修复仍在 c.py 中，该文件之后有改动，"
        "最近一次是 2026-03-01 的 1a2b3c4；另外还检查了 2 个。"
    )


def test_a_services_own_words_stay_whole_within_a_translated_error():
    body = '{"error": {"message": "Incorrect API key. See your account."}}'
    error = failures.refused(Llm(provider="openai"), 401, body, {}, "https://example.com/v1")

    assert in_chinese(str(error)) == (
        "OpenAI 拒绝了该密钥（HTTP 401，来自 https://example.com/v1: "
        "Incorrect API key. See your account.）。请检查 llm.apiKey。"
    )


@pytest.mark.parametrize("status", [400, 401, 402, 404, 429, 500])
@pytest.mark.parametrize("said", ["No balance; top up. Now", "The model m does not exist."])
def test_only_a_services_own_words_are_left_in_english(status, said):
    service = Llm(provider="custom", model="m")
    error = failures.refused(service, status, said, {}, "https://example.com/v1")

    before, found, _ = in_chinese(str(error)).partition(f"https://example.com/v1: {said}）。")

    assert found
    assert before.startswith("OpenAI 兼容服务") and before.endswith(f"（HTTP {status}，来自 ")


async def test_a_sources_skipped_records_are_named_in_chinese(site, crystal, home):
    ClaudeSession(home).user("Why?").block({"type": "hologram"}).append(b"{oops\n").reply("So.")
    await crystal.import_conversations()

    html = (await site.get("/", headers={"accept-language": "zh"})).text

    assert ("损坏的记录: 1" in html, "未知的内容块 &#39;hologram&#39;: 1" in html) == (True, True)


async def test_errors_and_verdicts_are_in_the_language_of_the_page(site, crystal):
    note, chinese = await crystal.notes.create({"title": "A"}, None), {"accept-language": "zh"}
    toast = await site.post("/notes/new", data={"title": ""}, headers=chinese | {"hx-request": "1"})

    assert "笔记需要标题或摘要。" in toast.text
    assert "没有笔记 99。" in (await site.get("/notes/99", headers=chinese)).text
    assert "未检查：" in (await site.get(f"/notes/{note.id}/validity", headers=chinese)).text
    assert "There is no note 99." in (await site.get("/notes/99")).text


@pytest.mark.parametrize("text", ["", "Disk I/O error. Odd {0} braces {", "one; two.  Three?\n"])
def test_what_is_not_in_the_catalogue_stays_as_it_is(text):
    assert in_chinese(text) == text


@given(st.lists(st.sampled_from([*CATALOGUE, " ", "(", ")", "{0}", "\n"]), max_size=6).map("".join))
def test_no_message_breaks_the_translator_or_loses_a_value(text):
    message = text.replace("{}", "Ж")

    assert in_chinese(message).count("Ж") == message.count("Ж")
