"""Finds the transcripts that changed since they were last read."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import apsw

from crystal_mcp.errors import InvalidInput
from crystal_mcp.models import Problem
from crystal_mcp.redact import redact
from crystal_mcp.sources import all_sources
from crystal_mcp.sources.base import Source, SourceFile
from crystal_mcp.sources.reading.database import WAL
from crystal_mcp.store import leaks
from crystal_mcp.store.db import Connection, one, rows
from crystal_mcp.text.values import well_formed

Places = Iterable[tuple[Source, Iterable[Path]]]

UNLISTED = "unlisted:"
"""Starts the key that stands for a file whose transcripts cannot even be listed."""


@dataclass
class ChangedTranscript:
    """One transcript to read."""

    source: str
    key: str
    files: list[SourceFile] = field(default_factory=list)
    unread: int = 0
    """About how many bytes."""
    problem: Problem | None = None
    """Why an `UNLISTED` file cannot be listed. None once it can be again."""


@dataclass
class Plan:
    transcripts: list[ChangedTranscript] = field(default_factory=list)
    unchanged: int = 0
    problems: list[Problem] = field(default_factory=list)

    @property
    def unread(self) -> int:
        return sum(transcript.unread for transcript in self.transcripts)


def for_places(db: Connection, places: Places) -> Plan:
    """Everything that changed in each source's own files and folders."""
    plan = Plan()
    files = (
        (source, file)
        for source, paths in places
        for path in paths
        for file in _walk(str(path), plan.problems)
    )
    return _compare(db, files, plan)


def for_path(db: Connection, path: Path, source: Source | None) -> Plan:
    """A file or folder that the user named. The content tells whose each file is."""
    if not os.access(path, os.F_OK):
        raise InvalidInput(f"{path} does not exist. Name a transcript, or a folder that has some.")
    plan = Plan()
    sources = [source] if source else all_sources()
    files = []
    for file in _walk(str(path), plan.problems):
        try:
            owner = next((source for source in sources if source.recognises(Path(file))), None)
        except Exception as error:  # as in reading: one bad file never stops the rest
            plan.problems.append(problem(file, error))
        else:
            files += [(owner, file)] if owner else []
    if not files and not plan.problems:
        tools = ", ".join(source.display_name for source in sources)
        raise InvalidInput(
            f"No transcript found in {path}. Looked for those of: {tools}. "
            "A file must keep the ending and the format that its tool gave it."
        )
    return _compare(db, files, plan)


def problem(path: str, error: Exception) -> Problem:
    if isinstance(error, InvalidInput):
        return Problem(well_formed(path), well_formed(str(error)))
    if isinstance(error, apsw.CorruptError | apsw.NotADBError):
        return Problem(well_formed(path), "It is damaged, or is no SQLite database.")
    if isinstance(error, apsw.Error):
        return Problem(well_formed(path), f"SQLite cannot read it: {error}. It may be damaged.")
    reason = error.strerror if isinstance(error, OSError) else None
    # A parser's error may quote the transcript.
    reason = reason or redact(well_formed(f"{type(error).__name__}: {error}"))
    return Problem(well_formed(path), reason)


def stamp(source: Source, file: SourceFile) -> str:
    return f"{source.version}:{file.size}:{file.stamp}"


def _compare(db: Connection, files: Iterable[tuple[Source, str]], plan: Plan) -> Plan:
    transcripts: dict[tuple[str, str], ChangedTranscript] = {}
    seen, mask = set(), leaks.mask(db)
    known = "SELECT stamp, size FROM source_files WHERE source = ? AND key = ? AND path = ?"
    marked = "SELECT source, key FROM transcripts WHERE problem IS NOT NULL AND key GLOB ?"
    unlisted = set(rows(db, marked, UNLISTED + "*"))
    # A database's WAL is a part of it, and places may overlap.
    for source, path in dict.fromkeys((source, path.removesuffix(WAL)) for source, path in files):
        found, failure = [], None
        try:
            found = list(source.scan(path))
        except FileNotFoundError:
            continue
        except Exception as error:
            failure = problem(path, error)
        name = source.name, UNLISTED + well_formed(path)
        if failure or name in unlisted:
            seen.add(name)
            transcripts[name] = ChangedTranscript(
                *name, [SourceFile(name[1], path, "", 0)], problem=failure
            )
        for file in found:
            name = (source.name, file.key)
            seen.add(name)
            stored = mask((*name, os.fsencode(file.path)))
            old_stamp, old_size = one(db, known, *stored) or ("", 0)
            if old_stamp != stamp(source, file):
                changed = transcripts.setdefault(name, ChangedTranscript(*name))
                if file not in changed.files[-1:]:
                    changed.files.append(file)
                    changed.unread += file.size - old_size if file.size > old_size else file.size
    plan.transcripts, plan.unchanged = list(transcripts.values()), len(seen) - len(transcripts)
    return plan


def _walk(
    path: str, problems: list[Problem], entered: frozenset[str] = frozenset()
) -> Iterator[str]:
    """The regular files at or below `path`. Links are followed, but never in a circle."""
    try:
        with os.scandir(path) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except NotADirectoryError:
        yield from [path] if Path(path).is_file() else []
        return
    except OSError as error:
        problems += [] if isinstance(error, FileNotFoundError) else [problem(path, error)]
        return
    for entry in entries:
        if not entry.is_symlink():
            if entry.is_file():
                yield entry.path
            elif entry.is_dir():
                yield from _walk(entry.path, problems, entered)
        elif (target := os.path.realpath(entry.path)) not in entered:
            yield from _walk(entry.path, problems, entered | {target})
