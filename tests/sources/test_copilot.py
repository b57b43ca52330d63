import json

import pytest

from tests.helpers.editors import (
    copilot_session,
    event,
    found,
    found_in_time,
    listing,
    put,
    request,
    said,
    texts,
    user,
    watching,
    window,
    write,
)

FIRST = request(0, "Why?", "Because.")
START = {"kind": 0, "v": copilot_session("s", FIRST)}
EVENTS = [
    event("session.start", sessionId="s", vscodeVersion="1.119.0", context={"cwd": "/srv/app"}),
    event("user.message", content="Why?"),
    event(
        "tool.execution_start", toolCallId="1", toolName="read_file", arguments={"filePath": "a"}
    ),
    event("tool.execution_complete", toolCallId="1", success=False),
    event("assistant.message", content="From the events."),
]


@pytest.fixture
def folder(home):
    return window(home, "Code") / "chatSessions"


def push(path, *items, **more):
    return {"kind": 2, "k": path, "v": list(items), **more}


async def test_every_edition_and_kind_of_window_is_read(crystal, home):
    def session(id):
        return copilot_session(id, FIRST | {"requestId": id})

    write(window(home, "Code - Insiders") / "chatSessions/a.json", session("a"))
    write(user(home, "VSCodium") / "globalStorage/emptyWindowChatSessions/b.json", session("b"))
    put(window(home, "Code - OSS") / "state.vscdb", {"interactive.sessions": [session("c")]})
    remote = home / ".vscode-server/data/User/workspaceStorage/w"
    write(remote / "GitHub.copilot-chat/transcripts/s.jsonl", EVENTS)
    write(remote / "chatSessions/empty.json", copilot_session("empty"))
    write(remote / "chatEditingSessions/d/state.json", session("d"))

    report = await crystal.import_conversations()

    assert (report.problems, report.skipped_records) == ([], {})
    assert await listing(crystal) == {
        "a": "/work/app",
        "b": None,
        "c": "/work/app",
        "s": "/srv/app",
    }
    assert await texts(crystal, "s") == ["Why?", "file_path: a", "", "From the events."]


async def test_a_reply_is_put_together_from_its_parts(crystal, folder):
    uri = {"scheme": "file", "path": "/work/app/a.py"}
    invocation = {"kind": "toolInvocationSerialized"}
    terminal = {
        "commandLine": {"original": "make"},
        "terminalCommandOutput": {"text": "no rule"},
        "terminalCommandState": {"exitCode": 2},
    }
    metadata = {
        "renderedUserMessage": "attached wombat",
        "toolCallRounds": [{"toolCalls": [{"id": "r__vscode-7", "arguments": '{"filePath":"b"}'}]}],
        "toolCallResults": {"r__vscode-7": {"content": [{"value": {"node": {"text": "x = 1"}}}]}},
    }
    parts = [
        {"kind": "thinking", "value": ["Hm."]},
        "See ",
        {"kind": "inlineReference", "inlineReference": {"location": {"uri": uri}}},
        " first.",
        invocation | {"toolId": "run_in_terminal", "toolSpecificData": terminal},
        invocation | {"toolId": "copilot_readFile", "toolCallId": "r"},
        invocation | {"toolId": "copilot_replaceString"},
        "\n```\n",
        {"kind": "codeblockUri", "uri": uri},
        {"kind": "textEditGroup", "uri": uri, "edits": [[{"text": "x = 2"}]]},
        "\n```\n",
        {"kind": "undoStop"},
        "Done.",
    ]
    turn = request(0, "Fix it", *parts, result={"metadata": metadata})
    write(folder / "s.json", copilot_session("s", turn))

    await crystal.import_conversations()

    assert await said(crystal, "s") == [
        ("user", "Fix it"),
        ("thinking", "Hm."),
        ("assistant", "See a.py first."),
        ("tool_call", "make"),
        ("tool_result", "no rule"),
        ("tool_call", "file_path: b"),
        ("tool_result", "x = 1"),
        ("tool_call", "*** Update File: /work/app/a.py\n+x = 2"),
        ("assistant", "Done."),
    ]
    assert await found(crystal, "wombat") == []


async def test_only_typed_requests_are_the_users_words(crystal, folder):
    requests = [
        {"message": "Very old", "response": "Indeed."},
        request(1, "Continue?", "Going on.", confirmation="Continue"),
        request(2, "Task ended", "Seen.", isSystemInitiated=True),
        request(3, "Hidden", "Hidden too.", hiddenFromTranscript=True),
    ]
    write(folder / "s.json", copilot_session("s", *requests))
    await crystal.import_conversations()
    kinds = [kind for kind, _ in await said(crystal, "s")]
    assert kinds == ["user", "assistant", "context", "assistant", "context", "assistant"]


async def test_the_conversation_follows_each_line_of_the_log(crystal, folder):
    reply = ["requests", 1, "response"]
    steps = [
        (push(["requests"], request(1, "Wrong", "Wombat")), ["Wrong", "Wombat"]),
        ({"kind": 2, "k": ["requests"], "i": 1}, []),
        (push(["requests"], request(2, "Right", "A wom")), ["Right", "A wom"]),
        (push(reply, {"value": "bat"}), ["Right", "A wombat"]),
        (push(reply, {"value": "A\u2028koala"}, i=0), ["Right", "A\u2028koala"]),
        ({"kind": 1, "k": [], "v": {}}, ["Right", "A\u2028koala"]),
        ({"kind": 1, "k": reply}, ["Right"]),
        ({"kind": 1, "k": reply, "v": [{"value": "Again"}]}, ["Right", "Again"]),
        ({"kind": 3, "k": reply}, ["Right"]),
    ]
    log = json.dumps(START) + "\n"
    for entry, expected in steps:
        log += json.dumps(entry, ensure_ascii=False) + "\n"
        write(folder / "s.jsonl", log + '{"kind":2,"k":["requ')
        assert (await crystal.import_conversations()).skipped_records == {}
        assert await texts(crystal, "s") == ["Why?", "Because.", *expected]
    assert [hit.abandoned for hit in (await crystal.search("wombat")).hits] == [True]

    write(folder / "s.jsonl", [{"kind": 0, "v": copilot_session("s", FIRST, request(2, "Right"))}])
    assert (await crystal.import_conversations()).imported == 0


async def test_damage_is_counted_once_and_hides_nothing(crystal, folder):
    second = push(["requests"], request(1, "And?", "That is all."))
    write(folder / "s.jsonl", [START, second])
    await crystal.import_conversations()
    for title in ("One", "Two two"):
        write(folder / "s.jsonl", [START, "{oops", {"kind": 1, "k": ["customTitle"], "v": title}])
        await crystal.import_conversations()
    [status] = [source for source in (await crystal.status()).sources if source.name == "copilot"]
    assert status.skipped_records == {"damaged record": 1}
    assert await texts(crystal, "s") == ["Why?", "Because.", "And?", "That is all."]


@pytest.mark.parametrize(
    ("log", "reply"), [([START], "Because."), ([push(["requests"], FIRST)], "From the JSON.")]
)
async def test_the_log_wins_unless_it_lost_its_first_line(crystal, folder, log, reply):
    write(folder / "s.json", copilot_session("s", request(0, "Why?", "From the JSON.")))
    write(folder / "s.jsonl", log)
    await crystal.import_conversations()
    assert await texts(crystal, "s") == ["Why?", reply]


@pytest.mark.parametrize("step", [1, -1])
async def test_a_session_in_several_places_is_its_latest_copy(crystal, home, folder, step):
    later = copilot_session("s", FIRST, request(1, "And?", "That is all."))
    copies = [
        (folder.parent / "GitHub.copilot-chat/transcripts/s.jsonl", EVENTS),
        (folder / "s.jsonl", [START]),
        (window(home, "Code", "file:///work/saved", id="w2") / "chatSessions/s.json", later),
    ]
    for path, content in copies[::step]:
        write(path, content)
        await crystal.import_conversations()
    assert await listing(crystal) == {"s": "/work/saved"}
    assert await texts(crystal, "s") == ["Why?", "Because.", "And?", "That is all."]


async def test_exports_of_a_chat_and_the_chat_itself_are_one_conversation(crystal, home, folder):
    requests = [FIRST, request(1, "And?", "That is all.")]
    for count in (1, 2):
        export = {"responderUsername": "GitHub Copilot", "requests": requests[:count]}
        await crystal.import_conversations(write(home / f"Downloads/chat {count}.json", export))
        [id] = await listing(crystal)
        assert len(await texts(crystal, id)) == 2 * count
    write(folder / "s.json", copilot_session("s", *requests))
    await crystal.import_conversations()
    assert await listing(crystal) == {"s": "/work/app"}


async def test_a_chat_in_a_new_window_is_imported_as_it_is_written(crystal, home, folder):
    async with watching(crystal):
        write(window(home, "Code", id="w2") / "chatSessions/s.jsonl", [START])
        assert await found_in_time(crystal, "Because") == ["s"]


async def test_an_export_is_recognised_wherever_its_keys_lie(crystal, home):
    export = {"requests": [request(0, "Why?", "Because. " * 9000)], "responderUsername": "Copilot"}
    report = await crystal.import_conversations(write(home / "Downloads/chat.json", export))
    assert report.imported == 1


async def test_a_chat_that_was_opened_and_never_used_is_no_sign_of_drift(crystal, folder):
    write(folder / "s.json", copilot_session("s"))
    await crystal.import_conversations()
    assert not [source for source in (await crystal.status()).sources if source.warnings]

    write(folder / "t.json", {"sessionId": "t", "exchanges": [FIRST] * 200})
    await crystal.import_conversations()
    assert [s.name for s in (await crystal.status()).sources if s.warnings] == ["copilot"]
