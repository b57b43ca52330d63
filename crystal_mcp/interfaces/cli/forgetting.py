"""The command that erases things for good."""

import sys

import click

from crystal_mcp.api import Crystal
from crystal_mcp.errors import StoreError
from crystal_mcp.interfaces.cli.base import (
    confirm,
    interruptible,
    is_interactive,
    notify,
    operation,
    piped_text,
    present_line,
    yes_option,
)
from crystal_mcp.models.forgetting import ForgetPlan
from crystal_mcp.store.leaks import MARKER

MOST_LISTED = 10


# Whatever follows --text is most likely the secret, which click's own error would repeat.
@click.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
@click.option("--note", "notes", type=int, multiple=True, help="A note, with its revisions.")
@click.option("--conversation", "conversations", multiple=True, help="With its copies and notes.")
@click.option("--project", help="All of a project, by name or folder.")
@click.option("--since", help="All from this date (2026-03-31, 2026-03) or age (3d, 2w).")
@click.option("--until", help="All up to this date or age.")
@click.option("--text", is_flag=True, help="A leaked string, which is asked for or piped in.")
@click.option("--remove-backups", is_flag=True, help="Also the automatic backups that hold it.")
@yes_option
@operation
async def forget(
    crystal: Crystal,
    notes: tuple[int, ...],
    conversations: tuple[str, ...],
    project: str | None,
    since: str | None,
    until: str | None,
    text: bool,
    remove_backups: bool,
    yes: bool,
) -> None:
    """Erase things for good. No import or sync brings them back.

    It shows what would go, and asks first. The tools' own transcript files are not touched.
    """
    if click.get_current_context().args:
        raise click.ClickException(
            "Only the options in `crystal forget --help` may follow. For a leaked string, give "
            "--text alone and type or pipe it in, which keeps it out of your shell's history."
        )
    if not any((notes, conversations, project, since, until, text)) and await crystal.scrub():
        present_line({"scrubbed": True}, "Finished scrubbing what was forgotten earlier.")
        return
    secret = _secret() if text else None
    doomed = await crystal.would_forget(notes, conversations, project, since, until, secret)
    if not yes:
        notify("\n".join(_preview(doomed)))
        confirm("Erase for good?")
    # The scrub takes as long for one note as for a year's work, so a server can see to that.
    waits = bool(doomed.conversations or doomed.leak) or not await crystal.has_server()
    if waits and is_interactive():
        notify("Erasing, and rewriting the store without it…")
    try:
        await crystal.forget(doomed)
        if waits:
            await crystal.scrub()
    except StoreError:  # what is erased cannot be previewed again
        for line in _remains(doomed, []) if yes else ():
            notify(line)
        raise

    automatic = [copy.path for copy in doomed.backups if copy.automatic]
    is_wanted = automatic and (remove_backups or (not yes and _agrees(automatic)))
    removed = await crystal.remove_backups(automatic) if is_wanted else []
    kept = [copy for copy in doomed.backups if copy.path not in removed]
    result = {
        "conversations": doomed.conversations,
        "notes": doomed.notes,
        "echoes": doomed.echoes,
        "straddling": doomed.straddling,
        "text": doomed.leak and {k: v for k, v in vars(doomed.leak).items() if k != "needles"},
        "scrubbed": waits,
        "backups": kept,
        "removed_backups": removed,
    }
    lines = [f"Erased {_summary(doomed)}." + " The server is scrubbing the files." * (not waits)]
    lines += _listed("Removed these backups:", removed)
    present_line(result, "\n".join(lines + _remains(doomed, removed)))


@interruptible()
def _secret() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("The string (not shown)", hide_input=True, err=True)).strip()
    return piped_text().strip()


@interruptible()
def _agrees(automatic: list[str]) -> bool:
    return click.confirm(f"Remove the {len(automatic):,} automatic backup(s) too?", err=True)


def _preview(doomed: ForgetPlan) -> list[str]:
    titles = [f"  {' '.join(title.split())[:100]}" for title in doomed.titles]
    count = len(doomed.conversations) + len(doomed.notes)
    count += doomed.leak.conversations + doomed.leak.notes if doomed.leak else 0
    titles += [f"  and {count - len(titles):,} more"] * (count > len(titles))
    return [f"This erases {_summary(doomed)}.", *titles, *_remains(doomed, [])]


def _summary(doomed: ForgetPlan) -> str:
    parts = []
    if doomed.conversations or doomed.notes or not doomed.leak:
        parts += [
            f"{len(doomed.conversations):,} conversation(s) and {len(doomed.notes):,} note(s)"
        ]
        parts[0] += f" (project {doomed.project})" if doomed.project else ""
    if doomed.echoes:
        parts += [f"{doomed.echoes:,} call(s) to crystal or result(s) that repeat the notes"]
    if leak := doomed.leak:
        parts += [
            f"the string from {leak.messages:,} message(s) in {leak.conversations:,} "
            f"conversation(s), {leak.notes:,} note(s) and {leak.labels:,} title(s) or path(s)"
        ]
    return ", and ".join(parts)


def _remains(doomed: ForgetPlan, removed: list[str]) -> list[str]:
    backups = [
        copy.path + "  (automatic)" * copy.automatic + "  (cannot be read)" * (not copy.readable)
        for copy in doomed.backups
        if copy.path not in removed
    ]
    files = doomed.leak.files if doomed.leak else []
    return [
        *[f"From now on it is stored as {MARKER}."] * bool(doomed.leak),
        *_listed("Only partly within the dates, and so kept whole:", doomed.straddling),
        *_listed("Backups that still hold it:", backups),
        *_listed("Files that still hold it, which crystal does not change:", files),
    ]


def _listed(heading: str, items: list[str]) -> list[str]:
    more = len(items) - MOST_LISTED
    shown = items[:MOST_LISTED] + [f"and {more:,} more, which --json lists"] * (more > 0)
    return [heading, *(f"  {item}" for item in shown)] if items else []
