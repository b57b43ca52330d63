"""What Cursor's forms of storage share: their rank, and tools whose names changed with each."""

from crystal_mcp.sources.thread import Thread
from crystal_mcp.sources.tools import Toolset
from crystal_mcp.text.values import (
    Record,
    as_text,
    decoded,
    dig,
    listed,
    mapping,
    string,
    text_of_parts,
)

_TOOLS = Toolset(
    {
        "edit": """edit_file edit_file_v2 search_replace delete_file edit_notebook
            StrReplace Delete ApplyPatch EditNotebook""",
        "read": "read_file read_file_v2 ReadFile",
        "shell": "run_terminal_cmd run_terminal_command_v2",
        "search": """grep_search ripgrep_raw_search codebase_search glob_file_search file_search
            list_dir list_dir_v2 semantic_search_full SemanticSearch rg""",
        "agent": "task_v2 Subagent",
        "web": "web_fetch",
    },
    {
        "file_path": "relativeWorkspacePath targetFile target_file target_notebook",
        "content": "contents code_edit streamingContent",
        "input": "patch",
    },
)
_ESSENTIAL = ("relativeWorkspacePath", "targetFile", "command")

DAMAGED_STORE, TRANSCRIPT, TAB, AGENT_STORE, COMPOSER = range(5)
"""The forms in which Cursor keeps a chat, from the one that says least to the richest."""


def take(thread: Thread, id: str, tool: str, arguments: object, at: int | None) -> None:
    # Named in full, so that calls of crystal's own tools are recognised.
    if tool == "CallMcpTool" and (inner := string(dig(arguments, "toolName"))):
        tool = f"mcp__{string(dig(arguments, 'server'))}__{inner}"
        arguments = dig(arguments, "arguments")
    thread.call(id, tool, arguments, at, tools=_TOOLS)


def take_bubble(thread: Thread, id: str, data: Record, at: int | None) -> None:
    # `rawArgs` is what the model wrote. `params` adds the editor's settings, but is always there.
    raw, params = decoded(data.get("rawArgs")), decoded(data.get("params"))
    if isinstance(raw, dict) and raw:
        params = raw | {key: params[key] for key in _ESSENTIAL if dig(params, key)}
    take(thread, id, data["name"], params or raw, at)
    result = decoded(data.get("result"))
    states = data.get("status"), dig(data, "additionalData", "status"), data.get("userDecision")
    failed = "error" in states or "rejected" in states or dig(result, "rejected") is True
    code = dig(result, "exitCode") or dig(result, "exitCodeV2")
    thread.result_if_any(
        id, output(result) or output(data.get("error")), at, code=code, failed=failed
    )


def output(result: object) -> str:
    """The readable part of a result, or else all of it."""
    if isinstance(result, list):
        return text_of_parts(result) or as_text(result)
    for key in ("output", "contents", "clientVisibleErrorMessage"):
        text = dig(result, key)
        if isinstance(text, str):
            return text
    chunks = listed(dig(result, "diff", "chunks"))
    if chunks:
        return "\n".join(string(dig(chunk, "diffString")) for chunk in chunks)
    # An edit's result may only point at other rows.
    return "" if not result or "afterContentId" in mapping(result) else as_text(result)
