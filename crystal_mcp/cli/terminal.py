"""Results as a person sees them. Stored text only ever goes through `plain`."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from rich import box, progress
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from crystal_mcp.cli.base import harmless
from crystal_mcp.models import Conversation, Hit, Import, Page, Status, Transcript
from crystal_mcp.search.query import Query
from crystal_mcp.search.snippets import highlights

TOOL_LINES = 8
_SPEAKERS = {
    "user": ("you", "bold green"),
    "assistant": ("agent", "bold blue"),
    "context": ("context", "magenta"),
    "thinking": ("thinking", "dim italic"),
}

console = Console(highlight=False, markup=False, emoji=False)


def plain(text: object, style: str = "") -> Text:
    return Text(harmless("" if text is None else str(text)), style)


def table(*columns: str | Column, rows: Iterable[Iterable[object]], header: bool = True) -> None:
    drawn = Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, show_header=header
    )
    for row in rows:
        drawn.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    console.print(drawn)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function that takes how much is done, and of how much."""
    with progress.Progress(
        label,
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def hits(found: list[Hit], query: str) -> None:
    if not found:
        console.print("Nothing found. Try other words, or fewer filters.")
    for number, hit in enumerate(found, 1):
        console.print(Text.assemble((f"{number}. ", "dim"), plain(hit.title, "bold")))
        facts = filter(None, [hit.project_name, hit.source, _day(hit.date)])
        snippet = plain(hit.snippet)
        for start, stop in highlights(snippet.plain, Query(query)):
            snippet.stylize("bold yellow", start, stop)
        console.print(
            Padding(plain(" · ".join(facts), "cyan") + "\n" + snippet, (0, 3), expand=False)
        )
        id = shlex.quote(hit.subagent_id or hit.conversation_id or "")
        for command in filter(None, [f"crystal show {id} --at {hit.position}", hit.resume]):
            console.print(plain(f"   {command}", "dim"), soft_wrap=True)  # unbroken, to copy
        console.print()


def conversations(page: Page[Conversation]) -> None:
    if not page.items:
        console.print("No conversations. `crystal import` reads them; filters narrow them.")
        return
    fixed = [Column(name, no_wrap=True) for name in ("Id", "Last active", "Source")]
    table(
        *fixed,
        Column("Project", no_wrap=True, max_width=16),
        Column("Title", no_wrap=True, max_width=max(console.width - 62, 12)),
        rows=(
            (plain(c.id[:13], "dim"), _day(c.last_message_at), c.source, c.project_name, c.slug)
            for c in page.items
        ),
    )
    if (end := page.offset + len(page.items)) < page.total:
        console.print(
            f"{page.offset + 1} to {end} of {page.total:,}. More: --offset {end}", style="dim"
        )


def transcript(shown: Transcript, *, full: bool) -> None:
    console.print(plain(shown.slug, "bold"))
    facts = [shown.project_name, shown.git_branch, shown.source, _day(shown.first_message_at)]
    console.print(plain(" · ".join(filter(None, facts)), "cyan"))
    for message in shown.messages:
        lines = (message.thinking or message.content).rstrip().split("\n")
        label, style = _SPEAKERS.get(message.type, (message.tool or "tool", "yellow"))
        is_prose = message.type in ("user", "assistant")
        if not (full or is_prose) and len(lines) > TOOL_LINES:
            hidden = f"… {counted(len(lines) - TOOL_LINES, 'more line')} (--full shows them)"
            lines[TOOL_LINES // 2 : -TOOL_LINES // 2] = [hidden]
        if message.type != "tool_result":
            console.print(
                Text.assemble("\n", plain(label, style), (f" #{message.sort_order}", "dim"))
            )
        elif message.failed:
            lines.insert(
                0, f"failed with exit code {message.exit_code}" if message.exit_code else "failed"
            )
        tone = "red" if message.failed else "" if is_prose or message.has_tool_use else "dim"
        console.print(plain("\n".join(lines), tone), soft_wrap=True)
    console.print()
    after = [f"Subagent: crystal show {shlex.quote(s.id)}  # {s.title}" for s in shown.subagents]
    if shown.next_position is not None:
        after.append(f"More: crystal show {shlex.quote(shown.id)} --at {shown.next_position}")
    for line in after + ([f"Resume: {shown.resume}"] if shown.resume else []):
        console.print(plain(line, "dim"), soft_wrap=True)


def import_report(report: Import) -> None:
    imported = counted(report.imported, "conversation")
    console.print(f"Imported {imported} from {counted(report.total, 'transcript')}.", style="bold")
    for noun, skipped in (
        ("transcript", report.skipped_transcripts),
        ("record", report.skipped_records),
    ):
        for reason, count in skipped.items():
            console.print(plain(f"  Skipped {counted(count, noun)}: {reason}", "dim"))
    for problem in report.problems:
        console.print(plain(f"  Could not read {problem.path}: {problem.reason}", "red"))


def status(report: Status) -> None:
    stats, vectors = report.stats, report.vectors
    meaning = f"{vectors.done:,} of {counted(vectors.total, 'passage')} ({vectors.model})"
    held = [
        counted(stats.totalConversations, "conversation"),
        counted(stats.totalMessages, "message"),
        counted(stats.totalProjects, "project"),
    ]
    table(
        Column(style="bold"),
        Column(overflow="fold"),
        header=False,
        rows=[
            ("Store", f"{report.data_dir} ({report.database_bytes / 1e6:,.1f} MB)"),
            ("Holds", ", ".join(held) + (" (still indexing)" if report.indexing else "")),
            ("Vectors", (vectors.problem or meaning) if vectors.model else "off"),
            ("Watcher", "running" if report.server else "not running (any server runs it)"),
        ],
    )
    console.print()
    table(
        "Source",
        Column("Conversations", justify="right"),
        Column("Folder", overflow="fold"),
        rows=(
            (s.displayName, f"{s.conversationCount:,}", s.dataDir or plain("not found", "dim"))
            for s in report.sources
        ),
    )
    for source in report.sources:
        for reason, count in source.skipped_records.items():
            console.print(plain(f"{source.displayName}: skipped {count:,} × {reason}", "dim"))
        for problem in source.problems:
            console.print(plain(f"Could not read {problem.path}: {problem.reason}", "red"))


def _day(iso: str | None) -> str:
    return f"{datetime.fromisoformat(iso).astimezone():%Y-%m-%d}" if iso else ""
