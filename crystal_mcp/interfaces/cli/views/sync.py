"""How syncing stands, and what it would send."""

from rich.table import Column

from crystal_mcp.interfaces.cli.views.drawing import console, counted, day, plain, table
from crystal_mcp.models.sync import Outgoing, SyncStatus


def status(found: SyncStatus | None) -> None:
    if not found:
        console.print("Not connected, so nothing leaves. `crystal sync connect URL` starts.")
        return
    facts = [
        ("Database", found.address),
        ("Waiting", counted(found.waiting, "change")),
        ("Last exchange", day(found.exchanged_at) or "none"),
    ]
    table(Column(style="bold"), Column(overflow="fold"), header=False, rows=facts)
    console.print()
    if found.projects:
        rows = [
            (p.name, p.audience, "notes and conversations" if p.conversations else "notes", p.key)
            for p in found.projects
        ]
        table("Project", "Audience", "Sends", Column("Key", no_wrap=True), rows=rows)
    else:
        console.print("No project is shared. `crystal sync share .` shares this one.")
    if found.rejected:
        console.print(f"Left out {counted(found.rejected, 'invalid row')}.", style="yellow")
    if found.problem:
        console.print(plain(found.problem, "red"))


def outgoing(items: list[Outgoing]) -> None:
    if items:
        rows = [(item.kind, item.project, item.audience, item.title) for item in items]
        table("Kind", "Project", "Audience", "Title", rows=rows)
    console.print(f"{counted(len(items), 'item')} would be sent. Nothing was.")
