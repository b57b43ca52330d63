"""What the store holds, and what is wrong or unfinished."""

import os
from collections import Counter
from pathlib import Path

from msgspec import json

from crystal_mcp import __version__
from crystal_mcp.config import Config
from crystal_mcp.ingest import underway
from crystal_mcp.models import Problem, RecentNote, SourceStatus, Stats, Status, Vectors
from crystal_mcp.notes import reading
from crystal_mcp.search.embedding import vectors
from crystal_mcp.search.embedding.plan import plan_for
from crystal_mcp.sources import enabled_sources
from crystal_mcp.sources.base import Source
from crystal_mcp.store import drift
from crystal_mcp.store.db import Connection, column, fact, one
from crystal_mcp.store.filters import Filters
from crystal_mcp.store.projects import shown_key
from crystal_mcp.sync import status as sync_status
from crystal_mcp.system import pauses

RECENT_NOTES = 5

EXTRACTION_BACKLOG = 50
"""In sessions. A few are always waiting while agents are at work."""


def report(db: Connection, config: Config, *, server: bool) -> Status:
    conversations, projects = one(
        db,
        f"""SELECT count(*), count(DISTINCT {shown_key("c")}) FROM shown_sessions c
        WHERE conversation_id = id""",
    )
    shown = """SELECT total(message_count) FROM shown_sessions
        WHERE conversation_id AND repeated_in IS NULL"""
    notes = reading.page(db, Filters(), None, None, False, 0, RECENT_NOTES)
    plan = plan_for(config.load().embedding)
    return Status(
        server=server,
        stats=Stats(
            conversations, notes.total, len(reading.tags(db)), int(one(db, shown)), projects
        ),
        recent_notes=[
            RecentNote(
                note.id, note.title, note.conversation_id, note.project_name, note.created_at
            )
            for note in notes.items
        ],
        version=__version__,
        data_dir=str(config.folder),
        database_bytes=db.pragma("page_count") * db.pragma("page_size"),
        indexing=is_indexing(db, server=server),
        vectors=Vectors(plan.name, *vectors.progress(db, plan), fact(db, "vector_problem"))
        if plan
        else Vectors(None, 0, 0, None),
        sources=[of_source(db, source, places) for source, places in enabled_sources(config)],
        sync=sync_status.report(db, config.folder),
        progress=underway.progress(config.folder),
        paused=tuple(work for work in pauses.WORKS if pauses.holds(config.folder, work)),
    )


def notices(db: Connection, *, server: bool) -> list[str]:
    """Why a search may be missing things."""
    if pauses.holds(Path(db.filename).parent, "import"):
        return ["Importing is paused, so results may be incomplete. `crystal import` resumes it."]
    if is_indexing(db, server=server):
        advice = (
            "Try again shortly." if server else "If no import is running, run `crystal import`."
        )
        return [f"Still indexing, so results may be incomplete. {advice}"]
    if not one(db, "SELECT 1 FROM documents LIMIT 1"):
        return ["Nothing has been imported yet. `crystal import` says where it looks."]
    if one(db, "SELECT 1 FROM unextracted LIMIT 1 OFFSET ?", EXTRACTION_BACKLOG):
        advice = "" if server else " A running server finishes that, and so does `crystal embed`."
        return [f"Lessons are still being extracted from older conversations.{advice}"]
    return []


def is_indexing(db: Connection, *, server: bool) -> bool:
    """Whether a large import is under way or was cut short, or a server has yet to start one."""
    importing = fact(db, "importing")
    return server if importing is None else bool(importing)


def of_source(db: Connection, source: Source, places: list[Path]) -> SourceStatus:
    # By way of the index on time, SQLite would read the rows out of order, and far more slowly.
    count = """SELECT count(*) FROM sessions NOT INDEXED
        WHERE conversation_id = id AND source = ? AND NOT is_excluded"""
    skipped: Counter[str] = Counter()
    noted = "SELECT {0} FROM transcripts WHERE source = ? AND {0} != '{{}}'"
    for counts in column(db, noted.format("skipped"), source.name):
        skipped.update(json.decode(counts))
    problems = [
        json.decode(problem, type=Problem)
        for problem in column(db, noted.format("problem"), source.name)
    ]
    own = source.warnings(places)
    return SourceStatus(
        source.name,
        source.display_name,
        next((str(place) for place in places if os.access(place, os.F_OK)), None),
        one(db, count, source.name),
        dict(skipped),
        [problem for problem in problems if os.access(problem.path, os.F_OK)],
        own + drift.warnings(db, source, skipped, is_explained=bool(own)),
    )
