"""One valid history in each format that crystal reads, with chosen text in every place."""

import json
from hashlib import sha256
from typing import NamedTuple

import zstandard

from tests.helpers import chat_exports, copilot_cli, editors, gemini, opencode, recorded
from tests.helpers.editors import AT, bubble, put, window
from tests.helpers.histories import append, contents, write

ID = "0b5e7a52-1111-4222-8333-444455556666"
TIME = "2026-05-01T10:00:00Z"


class Words(NamedTuple):
    prompt: str = "Why is the kiln cold? 窑"
    reply: str = "The relay is stuck.\nReplace it."
    thought: str = "Perhaps the relay"
    command: str = "make fire"
    output: str = "RelayError: coil 7 is open"
    code: str = "relay = Relay(8)"
    title: str = "Cold kiln"
    file: str = "heat.py"
    folder: str = "kiln"
    branch: str = "glaze"
    tool: str = "thermometer"
    parent: str = "/work"

    @property
    def cwd(self):
        return f"{self.parent}/{self.folder}"

    @property
    def path(self):
        return f"{self.cwd}/{self.file}"

    @property
    def uri(self):
        return {"scheme": "file", "path": self.path}


def text(words, kind="text"):
    return {"type": kind, "text": words}


def claude_code(home, w):
    def call(id, name, **input):
        return "assistant", [{"type": "tool_use", "id": id, "name": name, "input": input}]

    def result(id, content, failed=False):
        block = {"type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed}
        return "user", [block]

    turns = [
        ("user", w.prompt),
        ("assistant", [{"type": "thinking", "thinking": w.thought}]),
        call("c1", "Bash", command=w.command),
        result("c1", f"Exit code 2\n{w.output}", True),
        ("assistant", [text(w.reply)]),
        call("c2", "Edit", file_path=w.path, old_string="relay = None", new_string=w.code),
        result("c2", [text("Updated")]),
        call("c3", "Bash", command=w.command),
        result("c3", "lit"),
        call("c4", w.tool, reading=w.code),
        ("user", f"<bash-input>{w.command}</bash-input>"),
    ]
    common = {"sessionId": ID, "cwd": w.cwd, "gitBranch": w.branch, "timestamp": TIME}
    lines = [
        {"parentUuid": f"u{n - 1}" if n else None, "uuid": f"u{n}", "type": role, **common}
        | {"message": {"id": f"m{n}", "role": role, "content": content}}
        for n, (role, content) in enumerate(turns)
    ]
    log = append(
        home / f".claude/projects/-work-kiln/{ID}.jsonl",
        *lines,
        {"type": "queue-operation", "operation": "enqueue", "content": w.prompt},
        {"type": "attachment", "attachment": {"type": "queued_command", "prompt": w.prompt}},
        {"type": "summary", "summary": w.title, "leafUuid": "u4"},
        {"type": "ai-title", "aiTitle": w.title},
    )
    agent = log.with_suffix("") / "subagents/agent-a1.jsonl"
    append(agent, *(line | {"isSidechain": True} for line in lines[:2]))


def _rollout(w, *lines, **header):
    git = {"branch": w.branch, "repository_url": f"https://example.com/team/{w.folder}.git"}
    lines = ("session_meta", {"id": ID, "cwd": w.cwd, "git": git, **header}), *lines
    return [
        {"timestamp": TIME, "ordinal": n, "type": kind, "payload": payload}
        for n, (kind, payload) in enumerate(lines)
    ]


def _shell_items(w):
    arguments = json.dumps({"command": ["bash", "-lc", w.command]})
    output = json.dumps({"output": w.output, "metadata": {"exit_code": 2}})
    return [
        {"type": "function_call", "name": "shell", "arguments": arguments, "call_id": "c1"},
        {"type": "function_call_output", "call_id": "c1", "output": output},
    ]


def _rollout_file(home):
    return home / f".codex/sessions/2026/05/01/rollout-2026-05-01T10-00-00-{ID}.jsonl"


def codex(home, w):
    patch = f"*** Begin Patch\n*** Update File: {w.path}\n@@\n-x\n+{w.code}\n*** End Patch"
    lines = _rollout(
        w,
        ("event_msg", {"type": "user_message", "message": w.prompt}),
        ("event_msg", {"type": "agent_reasoning", "text": w.thought}),
        *(("response_item", item) for item in _shell_items(w)),
        ("response_item", {"type": "custom_tool_call", "name": "apply_patch", "input": patch}),
        ("event_msg", {"type": "agent_message", "message": w.reply}),
        ("event_msg", {"type": "user_message", "message": w.reply}),
        ("event_msg", {"type": "thread_rolled_back", "num_turns": 1}),
    )
    append(_rollout_file(home), *lines)
    append(home / ".codex/session_index.jsonl", {"id": ID, "thread_name": w.title})


def codex_bare(home, w):
    prompt = {"type": "message", "role": "user", "content": [text(w.prompt, "input_text")]}
    reply = {"type": "message", "role": "assistant", "content": [text(w.reply, "output_text")]}
    header = {"id": ID, "timestamp": TIME}
    append(_rollout_file(home), header, {"record_type": "state"}, prompt, *_shell_items(w), reply)


def codex_paginated(home, w):
    items = [
        {"type": "UserMessage", "content": [text(w.prompt)]},
        {"type": "Reasoning", "summary_text": [w.thought]},
        {"type": "CommandExecution", "command": [w.command], "aggregated_output": w.output},
        {"type": "FileChange", "changes": {w.path: {"type": "add", "content": w.code}}},
        {"type": "McpToolCall", "server": "s", "tool": w.tool, "result": {"content": [w.output]}},
        {"type": "AgentMessage", "content": [text(w.reply)]},
    ]
    events = (("event_msg", {"type": "item_completed", "item": item}) for item in items)
    base = {"thread_id": ID, "end_ordinal_exclusive": 0}
    append(_rollout_file(home), *_rollout(w, *events, history_mode="paginated", history_base=base))


def codex_compressed(home, w):
    codex_paginated(home, w)
    plain = _rollout_file(home)
    plain.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(plain.read_bytes()))
    plain.unlink()


def _gemini(w):
    calls = [
        gemini.call("run_shell_command", {"command": w.command}, output=w.output),
        gemini.call("write_file", {"file_path": w.path, "content": w.code}) | {"id": "c2"},
    ]
    thoughts = [{"subject": w.title, "description": w.thought}]
    return gemini.HEADER | {"projectHash": sha256(w.cwd.encode()).hexdigest()}, [
        gemini.message("u1", "user", [{"text": w.prompt}]),
        gemini.message("a1", "gemini", w.reply, thoughts=thoughts, toolCalls=calls),
    ]


def gemini_log(home, w):
    header, messages = _gemini(w)
    patch = {"removeIds": ["u0"], "updates": [{"id": "a1", "content": [{"text": w.reply}]}]}
    changes = {"$patch": patch}, {"$set": {"summary": w.title}}, {"$rewindTo": "u2"}
    append(home / gemini.LOG, header, *messages, gemini.message("u2", "user", w.reply), *changes)
    write(home / ".gemini/projects.json", {"projects": {w.cwd: "kiln"}})


def gemini_document(home, w):
    header, messages = _gemini(w)
    write((home / gemini.LOG).with_suffix(".json"), header | {"messages": messages})


def copilot_terminal(home, w):
    event, request = copilot_cli.event, copilot_cli.request
    calls = [request("bash", command=w.command), request("create", path=w.path, file_text=w.code)]
    result = copilot_cli.RESULT["data"] | {"result": {"content": w.output}}
    log = append(
        home / copilot_cli.LOG,
        event("session.start", "s", sessionId=ID, context={"cwd": w.cwd, "branch": w.branch}),
        event("user.message", "u", content=w.prompt),
        event("assistant.message", "a", content=w.reply, toolRequests=calls),
        event("tool.execution_complete", "r", **result),
        event("user.message", "b", agent="helper", content=w.thought),
    )
    write(log.with_name("workspace.yaml"), f"name: {json.dumps(w.title)}\n")


def _opencode(save):
    def history(home, w):
        parts = (
            text(w.thought, "reasoning"),
            opencode.tool("bash", {"command": w.command}, output=w.output, metadata={"exit": 2}),
            opencode.tool("edit", {"filePath": w.path, "oldString": "x", "newString": w.code}),
            text(w.reply),
        )
        save(home, "ses_a", [("user", text(w.prompt)), ("assistant", *parts)])
        if save is not opencode.as_files:
            with opencode.database(home) as db:
                db.pragma("journal_mode", "delete")

    return history


def _bubbles(w):
    edit = {"targetFile": w.path, "codeEdit": w.code}
    diff = {"diff": {"chunks": [{"diffString": f"+{w.code}"}]}}
    calls = [
        {"name": "edit_file", "params": json.dumps(edit), "result": json.dumps(diff)},
        {"name": "run_terminal_cmd", "params": {"command": w.command}}
        | {"result": {"output": w.output, "exitCode": 2}},
    ]
    more = {"thinking": {"text": w.thought}, "timingInfo": {"clientEndTime": AT}}
    return [
        bubble("u", 1, w.prompt, createdAt=TIME),
        bubble("a", 2, w.reply, codeBlocks=[{"uri": w.uri}], **more),
        *(bubble(call["name"], 2, "", toolFormerData=call) for call in calls),
    ]


def cursor_composer(home, w):
    editors.composer(
        editors.cursor_state(home),
        "s",
        _bubbles(w),
        name=w.title,
        workspaceIdentifier={"id": "w1", "uri": {"scheme": "file", "path": w.cwd}},
        trackedGitRepos=[{"repoPath": w.cwd, "branches": [{"branchName": w.branch}]}],
        originalFileStates={f"file://{w.path}": {"firstEditBubbleId": "a"}},
    )


def cursor_inline(home, w):
    composer = {"name": w.title, "createdAt": AT, "conversation": _bubbles(w)}
    put(editors.cursor_state(home), {"composerData:s": composer}, "cursorDiskKV")
    listed = {"allComposers": [{"composerId": "s", "name": w.title, "lastUpdatedAt": AT}]}
    put(_window(home, "Cursor", w) / "state.vscdb", {"composer.composerData": listed})


def cursor_tabs(home, w):
    bubbles = [{"type": "user", "text": w.prompt}, {"type": "ai", "text": w.reply}]
    tab = {"tabId": "s", "chatTitle": w.title, "lastSendTime": AT, "bubbles": bubbles}
    rows = {"workbench.panel.aichat.view.aichat.chatdata": {"tabs": [tab]}}
    put(_window(home, "Cursor", w) / "state.vscdb", rows)


def cursor_transcript(home, w):
    lines = editors.transcript_lines(w.prompt, w.reply)
    call = {"type": "tool_use", "name": "Shell", "input": {"command": w.command}}
    editors.transcript(home, "s", [*lines, {"role": "assistant", "message": {"content": [call]}}])


def cursor_agent(home, w):
    call = {"toolName": "Shell", "toolCallId": "1"}
    messages = [
        {"role": "assistant", "content": [call | {"type": "tool-call", "args": {"a": w.command}}]},
        {"role": "tool", "content": [call | {"type": "tool-result", "result": w.output}]},
    ]
    editors.agent_store(home, "s", editors.agent_messages(w.prompt, w.reply) + messages)


def _window(home, app, w):
    return window(home, app, f"file://{w.cwd}")


def _copilot_request(w):
    call = {"kind": "toolInvocationSerialized", "toolId": "run_in_terminal", "toolCallId": "1"}
    terminal = {"kind": "terminal", "commandLine": {"original": w.command}}
    rounds = [{"toolCalls": [{"id": "2", "name": w.tool, "arguments": json.dumps([w.code])}]}]
    return editors.request(
        0,
        w.prompt,
        w.reply,
        {"kind": "thinking", "value": w.thought},
        {"kind": "inlineReference", "inlineReference": w.uri},
        call | {"toolSpecificData": terminal | {"terminalCommandOutput": {"text": w.output}}},
        {"kind": "textEditGroup", "uri": w.uri, "edits": [[{"text": w.code}]]},
        result={"metadata": {"toolCallRounds": rounds}},
    )


def copilot_document(home, w):
    session = editors.copilot_session("s", _copilot_request(w)) | {"customTitle": w.title}
    write(_window(home, "Code", w) / "chatSessions/s.json", session)


def copilot_log(home, w):
    append(
        _window(home, "Code", w) / "chatSessions/s.jsonl",
        {"kind": 0, "v": editors.copilot_session("s")},
        {"kind": 2, "k": ["requests"], "v": [_copilot_request(w)], "i": 0},
        {"kind": 1, "k": ["customTitle"], "v": w.title},
        {"kind": 3, "k": ["requests", 0, "timestamp"]},
    )


def copilot_events(home, w):
    call = {"toolCallId": "1", "name": "run_in_terminal", "arguments": {"command": w.command}}
    append(
        _window(home, "Code", w) / "GitHub.copilot-chat/transcripts/s.jsonl",
        editors.event("user.message", content=w.prompt),
        editors.event("assistant.message", content=w.reply, toolRequests=[call]),
    )


def trae(home, w):
    item = {"toolName": "view_files", "thought": w.thought, "params": {"path": w.path}}
    task = {"guideline": {"planItems": [item | {"result": {"data": w.output}}]}}
    messages = editors.trae_turn(0, w.prompt, w.reply, agentTaskContent=task)
    sessions = {"list": [{"sessionId": "s", "title": w.title, "messages": messages}]}
    put(_window(home, "Trae", w) / "state.vscdb", {"memento/icube-ai-agent-storage": sessions})


def trae_terminal(home, w):
    lines = _rollout(
        w,
        ("event_msg", {"type": "user_message", "message": w.prompt}),
        ("history_mutation", {"operation": "append", "items": _shell_items(w)}),
    )
    append(home / ".trae/cli/sessions/rollout-s.jsonl", *lines)


def _chatgpt(w):
    call = {"recipient": w.tool, "content": {"content_type": "code", "text": w.command}}
    output = {"content_type": "execution_output", "text": w.output}
    thoughts = {"content_type": "thoughts", "thoughts": [{"content": w.thought}]}
    turns = w.prompt, call, {"author": {"role": "tool"}, "content": output}, {"content": thoughts}
    return [chat_exports.chatgpt("s", *turns, w.prompt, w.reply, title=w.title)]


def chatgpt(home, w):
    return write(home / "export/conversations.json", _chatgpt(w))


def chatgpt_zip(home, w):
    (file := home / "export.zip").write_bytes(
        chat_exports.zipped({"conversations.json": _chatgpt(w)})
    )
    return file


def claude_ai(home, w):
    attachment = {"file_name": w.file, "extracted_content": w.code}
    blocks = [
        {"type": "thinking", "thinking": w.thought},
        {"type": "tool_use", "name": w.tool, "input": {"command": w.command}},
        {"type": "tool_result", "content": [text(w.output)]},
        text(w.reply),
    ]
    turns = {"text": w.prompt, "attachments": [attachment]}, {"content": blocks}
    chat = chat_exports.claude("s", *turns, title=w.title)
    return write(home / "export/conversations.json", [chat])


def _reworded(history):
    """One of the histories in `recorded`, with these words in place of its own."""

    def write_history(home, w):
        history(home)
        words = {
            recorded.PROMPT: w.prompt,
            recorded.REPLY: w.reply,
            recorded.THOUGHT: w.thought,
            recorded.COMMAND: w.command,
            recorded.ERROR: w.output,
            recorded.NEW: w.code,
            "Rounding": w.title,
            "price.py": w.file,
        }
        for file, data in contents(home).items():
            text = data.decode()
            for old, new in words.items():
                text = text.replace(old, json.dumps(new)[1:-1])
            write(file, text)

    return write_history


# Each writes into a home folder. An export gives its path, since no one looks for it.
FORMATS = {
    history.__name__: history
    for history in (
        *(claude_code, codex, codex_bare, codex_paginated, codex_compressed),
        *(gemini_log, gemini_document, copilot_terminal, trae, trae_terminal),
        *(cursor_composer, cursor_inline, cursor_tabs, cursor_transcript, cursor_agent),
        *(copilot_document, copilot_log, copilot_events, chatgpt, chatgpt_zip, claude_ai),
    )
} | {f"opencode_{save.__name__[3:]}": _opencode(save) for save in opencode.LAYOUTS}
FORMATS |= {history.__name__: _reworded(history) for history in recorded.HISTORIES}
