"""Copilot's tool calls. A reply shows each one, and its metadata may add the arguments."""

from collections.abc import Iterator

from crystal_mcp.sources.base import Message
from crystal_mcp.sources.editors.profile import path_of
from crystal_mcp.sources.thread import Thread
from crystal_mcp.sources.tools import Toolset, marked
from crystal_mcp.text.values import Record, dig, listed, mapping, string

INNER_EDIT = "vscode_editFile_internal"
"""Called by the tool that the model called, for the same edit."""

_REFUSALS = (0, 5)  # denied, and skipped

# Each tool has one name in replies, and another in metadata and event transcripts.
TOOLS = Toolset(
    {
        "edit": """copilot_replaceString copilot_multiReplaceString copilot_insertEdit
            copilot_createFile copilot_applyPatch copilot_editNotebook replace_string_in_file
            multi_replace_string_in_file insert_edit_into_file create_file edit_notebook_file""",
        "read": "copilot_readFile read_file",
        "shell": "run_in_terminal copilot_runInTerminal",
        "search": """copilot_findTextInFiles copilot_findFiles copilot_searchCodebase
            copilot_listDirectory grep_search file_search semantic_search list_dir""",
        "agent": "runSubagent search_subagent",
        "web": "copilot_fetchWebPage vscode_fetchWebPage_internal fetch_webpage",
    },
    {
        "file_path": "filePath",
        "old_string": "oldString",
        "new_string": "newString",
        "content": "code",
    },
)


class Rounds:
    """What a request's metadata says of its calls, by the ids that the reply uses."""

    def __init__(self, request: Record) -> None:
        metadata = dig(request, "result", "metadata")
        self.arguments = {
            _bare(string(dig(call, "id"))): dig(call, "arguments")
            for round in listed(dig(metadata, "toolCallRounds"))
            for call in listed(dig(round, "toolCalls"))
        }
        results = mapping(dig(metadata, "toolCallResults"))
        self.results = {_bare(id): result for id, result in results.items()}


def take(thread: Thread, part: Record, rounds: Rounds, at: int | None) -> Message:
    """Adds the call and its result, and returns the call."""
    id = _bare(string(part.get("toolCallId"))) or str(len(thread.messages))
    specific, details = part.get("toolSpecificData"), part.get("resultDetails")
    arguments = _command(specific) or rounds.arguments.get(id) or _shown_arguments(part)
    thread.call(id, string(part.get("toolId")), arguments, at, tools=TOOLS)
    call = thread.messages[-1]
    text = (
        string(dig(specific, "terminalCommandOutput", "text"))
        or "".join(_leaves(dig(rounds.results.get(id), "content")))
        or "\n".join(_shown_output(details))
    )
    code = dig(specific, "terminalCommandState", "exitCode")
    confirmation = part.get("isConfirmed")
    is_refused = confirmation is False or dig(confirmation, "type") in _REFUSALS
    failed = is_refused or dig(details, "isError") is True
    thread.result_if_any(id, text, at, code=code, failed=failed)
    return call


def add_edit(call: Message, path: str, part: Record) -> None:
    """A reply shows the text of an edit after the call that made it."""
    if path not in call.files:
        call.files = [*call.files, path]
        call.text = f"{call.text}\n*** Update File: {path}".lstrip()
    edits = (edit for group in listed(part.get("edits")) for edit in listed(group))
    texts = (string(dig(edit, "text")).strip("\r\n") for edit in edits)
    added = "\n".join(marked("+", text) for text in texts if text)
    if added not in call.text:  # the call's own arguments may have had it
        call.text += "\n" + added


def _bare(id: str) -> str:
    return id.partition("__vscode-")[0]


def _command(specific: object) -> Record | None:
    line = dig(specific, "commandLine")
    command = dig(line, "userEdited") or dig(line, "original") or dig(specific, "command")
    return {"command": command} if command else None


def _shown_arguments(part: Record) -> object:
    given = dig(part, "toolSpecificData", "rawInput") or dig(part, "resultDetails", "input")
    if given:
        return given
    message = part.get("invocationMessage")
    paths = [*filter(None, map(path_of, mapping(dig(message, "uris")).values()))]
    if paths:
        return {"file_path": paths[0]}
    description = string(message) or string(dig(message, "value"))
    return {"description": description} if description else {}


def _shown_output(details: object) -> Iterator[str]:
    for found in listed(details):
        yield path_of(dig(found, "uri") or found) or ""
    for item in listed(dig(details, "output")):
        if dig(item, "isText"):
            yield string(dig(item, "value"))


def _leaves(node: object) -> Iterator[str]:
    """The text of a result that is kept as the tree which rendered it."""
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for child in node:
            yield from _leaves(child)
    elif isinstance(node, dict):
        if node.get("lineBreakBefore"):
            yield "\n"
        yield from _leaves([node.get(key) for key in ("text", "value", "node", "children")])
