"""Drops what import keeps of a session between readings: its title and any queued prompt."""

from collections.abc import Collection

from crystal_mcp.forgetting.choosing import AMONG, listed
from crystal_mcp.store.db import Connection, column, rows

# A parser's error may quote the transcript.
_DROP = "UPDATE transcripts SET cursor = NULL, problem = NULL WHERE "


def drop(db: Connection, sessions: Collection[int]) -> None:
    """Their transcripts are read from the start when they next change."""
    ids = listed(sessions)
    db.execute(
        f"""{_DROP} (source, key) IN (SELECT source, key FROM source_files
            WHERE CAST(path AS TEXT) IN (SELECT file_path FROM sessions WHERE id {AMONG}))""",
        (ids,),
    )
    # A session's other files have its id in their key, and a renamed copy has it in its cursor.
    uids = column(db, f"SELECT CAST(uid AS BLOB) FROM sessions WHERE id {AMONG}", ids)
    others = """SELECT source, key, CAST(key || ifnull(cursor, '') AS BLOB) FROM transcripts
        WHERE cursor IS NOT NULL OR problem IS NOT NULL"""
    for *transcript, kept in rows(db, others):
        if any(uid in kept for uid in uids):
            db.execute(_DROP + "(source, key) = (?, ?)", transcript)
