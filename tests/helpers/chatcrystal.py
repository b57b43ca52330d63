"""A data folder as ChatCrystal leaves it."""

import json
from contextlib import closing

import apsw

WHEN = "2026-04-20 10:00:00"


def old_folder(home):
    """A folder from before the later columns existed, with orphans and garbled rows."""
    (folder := home / ".chatcrystal/data").mkdir(parents=True)
    hidden = {"root_cause": "Two heads.", "resolution": "Merge the heads.", "pitfalls": ["Rebase"]}
    tables = {
        "conversations (id, source, project_dir, cwd, status, last_message_at)": [
            ("gone", "claude-code", "-srv-shop", "/srv/shop", "summarized", WHEN),
            ("live", "claude-code", "-srv-shop", "/srv/shop", "imported", WHEN),
            ("demo-1", "claude-code", "-demo", "/demo", "summarized", WHEN),
            ("memory:run-1", "chatcrystal-memory", "/srv/shop", None, "summarized", WHEN),
        ],
        "messages (id, conversation_id, role, content, timestamp, sort_order)": [
            ("b", "gone", "assistant", "At postgres://app:hunter2pass@db/x", WHEN, 2),
            ("n", "gone", "user", "[Request interrupted by user]", WHEN, 1),
            ("a", "gone", "user", "Where is the okapi stored?", WHEN, 0),
            ("c", "live", "user", "A poorer copy.", WHEN, 0),
        ],
        "notes (id, conversation_id, title, summary, raw_llm_response, is_edited, created_at)": [
            (1, "demo-1", "Sample", "A sample.", None, 0, WHEN),
            (2, "gone", "Okapi storage", "It is in Postgres.", "{broken", 1, WHEN),
            (
                3,
                "memory:run-1",
                "Alembic heads",
                "The upgrade stops at two heads.",
                json.dumps(hidden),
                0,
                WHEN,
            ),
            (4, "vanished", "An orphan", "Its conversation is gone.", None, 0, None),
            (5, "gone", None, None, None, 0, WHEN),
        ],
        "tags (id, name)": [(1, "alembic"), (2, "sample")],
        "note_tags (note_id, tag_id)": [(3, 1), (1, 2), (3, 99)],
        "note_relations (source_note_id, target_note_id, relation_type, confidence, created_by)": [
            (3, 2, "EXTENDS", 0.8, "llm"),
            (3, 77, "EXTENDS", 0.8, "llm"),
        ],
        "writeback_receipts (source_agent, source_run_key, decision, note_id, reason)": [
            ("claude", "run-1", "created", 3, "created-new-memory")
        ],
        "project_key_aliases (alias_key, canonical_key)": [("old:key", "new:key")],
    }
    with closing(apsw.Connection(str(folder / "chatcrystal.db"))) as db:
        db.pragma("journal_mode", "wal")
        for table, rows in tables.items():
            db.execute(f"CREATE TABLE {table}")
            marks = ", ".join("?" * len(rows[0]))
            db.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)
    return folder
