"""Each sample home and export gives the values that its README states."""

import shutil

import pytest

from tests.helpers.histories import contents, found, prompts, said

SHOP = ["one cent short", "舍入规则"]
BRIEF, HOOK = "List every caller", "staging is frozen"
DEAD = ["SUPERSEDED", "CUSTOM-INSTRUCTIONS", "This block is not supported", "OtAvoid", "\ue203"]

HOMES = {
    "gemini/v0.72.0": (3, 1, SHOP, ["<session_context>", HOOK, BRIEF]),
    "gemini/v0.26.0": (3, 0, ["41 of them", "Проверь заметки"], ["Note 12"]),
    "opencode/v2.2.5": (4, 1, [*SHOP, "integer cents"], ["tool catalog", "You are a subagent"]),
    "opencode/v1.19.5": (4, 1, SHOP, ["Continue if you have next steps", BRIEF]),
    "opencode/v1.1.65": (3, 1, ["41 of them"], ["Continue if you", "Work out what page_count"]),
    "copilot-cli/v1.0.102": (3, 1, SHOP, ["<current_datetime>", BRIEF, HOOK]),
}
EXPORTS = {
    "chatgpt/export-2024": ([1, 1, 7], ["west of Nagpur", "Amazon Nova Micro", "ANY CSV file"]),
    "chatgpt/export-2026-sharded": ([1, 2], ["jsonb_path_ops", "soft reset"]),
    "chatgpt/privacy-portal": ([2], ["bitmap index scan"]),
    "claude-ai/export-2024": ([1], ["nearly empty environment"]),
    "claude-ai/export-2026-parts": (
        [1, 2],
        ["swallows CancelledError", "finally block", "records a deletion"],
    ),
}


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize("case", HOMES)
async def test_a_sample_home_gives_its_right_values(crystal, home, shared, case, by_path):
    prompt_count, subagent_count, needles, noise = HOMES[case]
    shutil.copytree(shared / "samples" / case, home, dirs_exist_ok=True)
    before = contents(home)

    report = await crystal.import_conversations(home if by_path else None)

    assert (report.problems, report.skipped_records) == ([], {})
    [listed] = (await crystal.conversations()).items
    assert (listed.source, listed.cwd) == (case.split("/")[0], "/home/dev/shop")
    assert listed.first_message_at.startswith("2027-01-02T06:")
    typed = await prompts(crystal, listed.id)
    assert len(typed) == prompt_count
    assert not [text for text in typed if text[0] in '"<' or any(n in text for n in noise)]
    for needle in needles:
        assert await found(crystal, needle) == [listed.id]
    whole = await crystal.conversation(listed.id)
    assert len(whole.subagents) == subagent_count
    checks = [m.exit_code for m in whole.messages if (m.type, m.action) == ("tool_result", "shell")]
    assert checks == [1, 0]
    [edit] = [m for m in whole.messages if (m.type, m.action) == ("tool_call", "edit")]
    assert edit.files[0].startswith("/home/dev/shop/")
    assert "\n+    return" in edit.content
    assert contents(home).items() >= before.items()
    assert (await crystal.import_conversations()).imported == 0


@pytest.mark.parametrize("case", EXPORTS)
async def test_a_sample_export_gives_its_right_values(crystal, home, shared, case):
    prompt_counts, needles = EXPORTS[case]
    shutil.copytree(shared / "samples" / case, home, dirs_exist_ok=True)
    before = contents(home)

    report = await crystal.import_conversations(next((home / "Downloads").iterdir()))

    assert report.problems == []
    assert set(report.skipped_records) <= {"conversation with no prompt"}
    listed = (await crystal.conversations()).items
    assert {(one.source, one.project_name) for one in listed} == {(case.split("/")[0], None)}
    assert sorted([len(await prompts(crystal, one.id)) for one in listed]) == prompt_counts
    shown = " ".join([text for one in listed for _, text in await said(crystal, one.id)])
    assert not [mark for mark in DEAD if mark in shown]
    for needle in needles:
        assert await found(crystal, needle)
    assert contents(home) == before


async def test_a_conversation_in_two_sample_exports_is_imported_once(crystal, home, shared):
    for case in ("export-2026-sharded", "privacy-portal"):
        copy = shutil.copytree(shared / "samples/chatgpt" / case, home / case)
        await crystal.import_conversations(copy)
    assert (await crystal.conversations()).total == 2
