"""The tool calls of Cline's extension and its forks, whether written as XML or made natively."""

import re
from collections.abc import Iterator

from crystal_mcp.sources.tools import Toolset
from crystal_mcp.text.values import Record, decoded, dig, listed, mapping, string

REPLIES = ("attempt_completion", "plan_mode_respond", "plan_mode_response", "act_mode_respond")
TOOLS = Toolset(
    {
        "shell": "execute_command",
        "edit": "write_to_file replace_in_file apply_diff apply_patch insert_content edit_file "
        "search_and_replace search_replace",
        "read": "read_file",
        "search": "search_files list_files list_code_definition_names codebase_search",
        "agent": "new_task use_subagents",
        "web": "web_fetch web_search browser_action",
    },
    {"path": "absolutePath target_file", "input": "patch"},
)

_OTHER_TOOLS = """ask_followup_question use_mcp_tool access_mcp_resource switch_mode new_rule
    update_todo_list fetch_instructions summarize_task condense use_skill""".split()
_OPENING = re.compile(r"<([a-z_]+)>")
_CHOICE = re.compile(r"<suggest[^<>]*>([^<]*)</suggest>")
_MARKER = re.compile(r"([<-]{3,} SEARCH>?)|(={3,})|([>+]{3,} REPLACE>?)")
_LINE_HINT = re.compile(r":(?:start|end)_line: ?\d+|-{7}")


def pieces(reply: str) -> Iterator[tuple[str, str]]:
    """Each tool call or thought in a reply, as its tag and content. Plain text has no tag."""
    start = searched = 0
    while opening := _OPENING.search(reply, searched):
        tag, searched = opening[1], opening.end()
        if TOOLS.action(tag) or tag in ("thinking", *REPLIES, *_OTHER_TOOLS):
            end = reply.find(f"</{tag}>", searched)
            if end < 0:  # the reply was cut short
                break
            yield "", reply[start : opening.start()]
            yield tag, reply[searched:end]
            start = searched = end + len(f"</{tag}>")
    yield "", reply[start:]


def written_arguments(xml: str) -> Record:
    """Values are not escaped, so a file's content ends at the last tag that could end it."""
    arguments: Record = {}
    start = 0
    while opening := _OPENING.search(xml, start):
        name, closing = opening[1], f"</{opening[1]}>"
        find = xml.rfind if name in ("content", "diff") else xml.find
        end = find(closing, opening.end())
        if end < 0:
            break
        arguments[name] = xml[opening.end() : end].strip("\r\n")
        start = end + len(closing)
    return arguments


def in_common_form(tool: str, given: object) -> tuple[str, Record]:
    """The tool's name, and arguments that `describe` knows."""
    arguments = mapping(TOOLS.arguments(given))
    arguments.pop("task_progress", None)
    if tool == "use_mcp_tool":
        server, name = string(arguments.get("server_name")), string(arguments.get("tool_name"))
        return f"mcp__{server}__{name}", mapping(decoded(arguments.get("arguments")))
    # Roo can name several files in one call.
    nested = string(arguments.get("args"))
    named = re.search("<path>([^<]+)</path>", nested)
    first = next(iter(listed(arguments.get("files"))), None)
    path = named[1] if named else dig(first, "path")
    if path:
        arguments.setdefault("path", path)
    edits = _replacements(string(arguments.get("diff")) or nested)
    if edits:
        arguments["edits"] = edits
    if string(arguments.get("options")):
        arguments["options"] = decoded(arguments["options"])
    if string(arguments.get("follow_up")):
        arguments["follow_up"] = _CHOICE.findall(arguments["follow_up"]) or arguments["follow_up"]
    return tool, arguments


def _replacements(diff: str) -> list[Record]:
    """From blocks of `SEARCH`, old lines, `=======`, new lines and `REPLACE`."""
    edits: list[Record] = []
    old: list[str] = []
    new: list[str] = []
    side = None
    for line in diff.splitlines():
        marker = _MARKER.fullmatch(line.rstrip())
        if marker and marker[1]:
            old, new = [], []
            side = old
        elif marker and marker[2] and side is old:
            side = new
        elif marker and marker[3] and side is new:
            edits.append({"old_string": "\n".join(old), "new_string": "\n".join(new)})
            side = None
        elif side is not None and (side is new or old or not _LINE_HINT.fullmatch(line)):
            side.append(line)
    return edits
