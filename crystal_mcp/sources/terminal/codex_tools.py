"""The arguments and output of Codex's tools, in each of the ways that it has recorded them."""

import re
from typing import Any

from crystal_mcp.sources.tools import marked
from crystal_mcp.text.values import as_text, decoded, dig, listed, string, text_of_parts

_EXIT_CODE = re.compile(r"^(?:Process exited with code|Exit code:) (-?\d{1,9})$", re.M)
# A call that never ran has no exit code, only one of these.
_NOT_RUN = re.compile(
    r"apply_patch verification failed|(?:exec command|patch) rejected|aborted(?: by user|$)"
    r"|failed to parse function arguments|unsupported (?:custom tool )?call|failed in sandbox"
    r"|(?:exec|exec_command|write_stdin) failed|execution error:|tool call (?:error|failed)"
)


def output(recorded: object) -> tuple[str, object, bool]:
    """A tool's text, its exit code, and whether it failed to run."""
    wrapped = decoded(recorded)
    text = dig(wrapped, "output")
    if isinstance(text, str):
        return text, dig(wrapped, "metadata", "exit_code"), False
    is_parts = isinstance(wrapped, list) and all(dig(part, "type") for part in wrapped)
    text = text_of_parts(wrapped) if is_parts else as_text(recorded)
    header, has_body, body = text.partition("\nOutput:\n")
    if has_body and (stated := _EXIT_CODE.search(header)):
        return body, int(stated[1]), False
    return text, None, bool(_NOT_RUN.match(text)) or dig(wrapped, "success") is False


def patch(changes: dict[str, dict[str, Any]]) -> str:
    lines = ["*** Begin Patch"]
    for path, change in changes.items():
        kind = {"add": "Add", "delete": "Delete"}.get(as_text(change.get("type")), "Update")
        content = marked("-" if kind == "Delete" else "+", as_text(change.get("content")))
        lines += [f"*** {kind} File: {path}", as_text(change.get("unified_diff")) or content]
    return "\n".join([*(line.rstrip("\n") for line in lines), "*** End Patch"])


def web_query(query: object, action: object) -> str:
    """What was searched for, or the page that was opened."""
    asked = [dig(action, "query"), *listed(dig(action, "queries")), dig(action, "url")]
    return "\n".join(dict.fromkeys(filter(None, map(string, asked)))) or as_text(query)


def web_results(results: object) -> str:
    fields = (dig(hit, key) for hit in listed(results) for key in ("title", "url", "snippet"))
    return "\n".join(filter(None, map(string, fields)))
