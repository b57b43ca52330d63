"""What is recalled, and what lies behind a file."""

import shlex

from rich.padding import Padding
from rich.text import Text

from crystal_mcp.interfaces.cli.views import archive
from crystal_mcp.interfaces.cli.views.drawing import console, day, facts, plain
from crystal_mcp.memory.why import Why
from crystal_mcp.models.memory import Item, Recall

_STATES = {"present": "green", "changed": "yellow", "gone": "red", "unknown": "dim"}
_SIGNS = {"+": "green", "-": "red"}


def recall(found: Recall, query: str) -> None:
    parts = {
        "This project": found.project_memories,
        "Everywhere": found.global_memories,
        "Other projects": found.other_project_memories,
    }
    for heading, items in parts.items():
        if items:
            console.rule(heading, align="left", style="dim")
        for item in items:
            _item(item)
    if found.conversations:
        console.rule("Conversations", align="left", style="dim")
        archive.hits(found.conversations, query)
    elif not any(parts.values()):
        console.print("Nothing relevant is known. `crystal search` looks wider.")
    for warning in found.warnings:
        console.print(plain(warning, "yellow"))


def why(found: Why) -> None:
    if not found.notes and not found.conversations:
        console.print(plain(f"No note or conversation of this project touches {found.path}."))
    for note in found.notes:
        console.print(plain(note.title, "bold"))
        _indented(facts(f"note {note.id}", note.outcome_type, day(note.date)))
        _indented(plain("\n".join(note.decisions) or note.summary) + "\n")
    for touch in found.conversations:
        console.print(plain(touch.title, "bold"))
        _indented(facts("edited" if touch.action == "edit" else "read", day(touch.date)))
        _indented(plain(touch.prompt))
        command = f"  crystal show {shlex.quote(touch.conversation_id)} --at {touch.position}\n"
        console.print(plain(command, "dim"), soft_wrap=True)


def _item(item: Item) -> None:
    console.print(plain(item.title, "bold"))
    about = item.author and f"by {item.author}", item.project_name, day(item.date)
    _indented(facts(f"note {item.note_id}", *about, item.why_relevant))
    texts = [item.summary, item.root_cause, item.resolution, *item.decisions, *item.pitfalls]
    _indented(plain("\n".join(dict.fromkeys(filter(None, [*texts, *item.reusable_patterns])))))
    for snippet in item.code_snippets:
        for line in snippet.code.split("\n"):
            _indented(
                plain(line, _SIGNS.get(line[:1], "dim") if snippet.language == "diff" else "dim"), 4
            )
    for old in item.supersedes:
        _indented(plain(f"Replaces note {old.note_id}: {old.title}", "dim"))
    state = item.validity.state
    _indented(plain(f"{state}. ", f"bold {_STATES[state]}") + plain(item.validity.detail, "dim"))
    for proof in item.evidence[:1]:
        command = f"  crystal show {shlex.quote(proof.conversation_id)} --at {proof.position}"
        console.print(plain(command, "dim"), soft_wrap=True)
    console.print()


def _indented(text: Text, depth: int = 2) -> None:
    console.print(Padding(text, (0, 0, 0, depth), expand=False))
