"""The sample homes give the values that their READMEs state."""

import shutil

import pytest

from tests.helpers.editors import DECOY, found

CAFE = "café-app"
# For each conversation: its project, its prompts, its tool calls if known, and phrases in it.
CASES = {
    "cursor/composer-2025-10": [("git-ai", 2, 19, "Applied minimal clones")],
    "cursor/composer-2025-07-nulls": [
        ("ledger", 41, 43, "SKIP LOCKED"),
        ("ledger", 14, 15, "18 mm bottom margin"),
    ],
    "cursor/composer-2026-07-headers": [("tide-tables", 2, 75, "outside the source root")],
    "cursor/legacy-inline-and-aichat": [
        ("arena", 8, 0, "flushes before shutdown"),
        (CAFE, 2, 0, "negative lookahead"),
    ],
    "cursor/header-table-wal": [
        ("gateway", 1, None, "proxy_request_buffering"),
        ("shop", 1, None, "memoised selector"),
        (None, 1, None, "port 5432"),
    ],
    "cursor/transcripts": [
        ("cursor-probe", 1, 7, "six probe steps"),
        ("my-blog", 1, 1, "RFC 822"),
        ("my-blog", 1, 0, "drafts out of the sitemap"),
    ],
    "cursor/agent-store-wal": [("seed-bank", 1, 10, "germination trials")],
    "copilot/json-2025": [("testing-git", 3, None, "other mentions of Bonjour")],
    "copilot/log-2026-02": [("testing-git", 2, None, "added to the jokes.csv file")],
    "copilot/log-truncation": [
        ("ledger", 6, None, "two second limit"),
        ("arena", 4, None, "toolchain file"),
        (None, 3, None, "Restricted mode"),
    ],
    "copilot/remote-transcript": [(None, 1, 2, "Add a comment to the file")],
    "copilot/exported-chat": [(None, 2, 0, "длинную фразу")],
    "copilot/editions-and-damage": [
        ("gateway", 2, None, "reconnects with jitter"),
        (CAFE, 1, None, "inside the comparator"),
        (CAFE, 1, None, "embed option"),
        ("shop", 2, None, "walking upwards"),
        ("todo", 1, None, "swallows the exception"),
    ],
    "trae/plaintext-2025": [
        ("portal", 2, 2, "removed the click handler", "until the request settles"),
        ("portal", 1, 0, "method and body"),
        ("portal", 1, 0, "256 pixels"),
    ],
    "trae/encrypted-2026": [],
    # A subagent whose parent is absent: its one prompt is a brief, and not the user's words.
    "trae/cli-rollout": [("api", 0, 3, "owns discovery and parsing")],
}
NOISE = ("<user_query>", "<user_info>", "<timestamp>", "<attached_files>", "`npm test` completed")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_sample_has_its_values_listed(shared):
    tools = {case.partition("/")[0] for case in CASES}
    folders = [case for tool in tools for case in (shared / "samples" / tool).iterdir()]
    assert {f"{case.parent.name}/{case.name}" for case in folders if case.is_dir()} == set(CASES)


@pytest.mark.parametrize("by_path", [False, True])
@pytest.mark.parametrize("case", CASES)
async def test_a_sample_gives_its_values(crystal, home, shared, case, by_path):
    shutil.copytree(
        shared / "samples" / case, home, dirs_exist_ok=True, copy_function=shutil.copyfile
    )
    before = contents(home)
    path = home if by_path or "exported" in case else None

    report = await crystal.import_conversations(path)

    assert report.problems == []
    listed = (await crystal.conversations()).items
    assert len(listed) == len(CASES[case])
    for project, prompts, calls, *phrases in CASES[case]:
        [id] = {(await found(crystal, f'"{phrase}"'))[0] for phrase in phrases}
        conversation = await crystal.conversation(id)
        kinds = [message.type for message in conversation.messages]
        assert conversation.source == case.partition("/")[0]
        assert (conversation.project_name, kinds.count("user")) == (project, prompts)
        assert calls in (None, kinds.count("tool_call"))
        for message in conversation.messages:
            assert "SUPERSEDED" not in message.content and "[REDACTED]" not in message.content
            assert message.type != "user" or not any(noise in message.content for noise in NOISE)
    assert await found(crystal, "SUPERSEDED") == []
    assert (await crystal.import_conversations(path)).imported == 0
    assert before.items() <= contents(home).items()
    assert not any(DECOY.encode() in data for data in contents(crystal.config.folder).values())
