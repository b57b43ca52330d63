"""Keeps a small store of the present format, which every later version must open.

Run `python -m tests.formats.keep MODEL_FOLDER` after adding a migration, with a folder that holds
the default embedding model. Never make a kept store again: it stands for those that users have.
"""

import asyncio
import json
import lzma
import os
import shutil
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from crystal_mcp.api import Crystal
from crystal_mcp.config import Config
from crystal_mcp.interfaces import wire
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.search.embedding import local
from crystal_mcp.store.db import FILE_NAME, MIGRATIONS, connect, rows
from tests.helpers.related import fork, subagent_of
from tests.helpers.remembered import DATES, SHOP, fixed, write
from tests.helpers.summarizing import NOTE, debugging

KEPT = Path(__file__).parent
FORGOTTEN, LEAKED = "00000000-0000-4000-8000-00000000dead", "Quokkas-wombatLedger_77"
RETRIED = {"mode": "auto", "given": {"source_run_key": "run-1"}}


def with_model(folder, model):
    shutil.copytree(model, local.folder_of(local.DEFAULT, folder))
    return Crystal(Config(folder))


async def fill(crystal, home):
    checkout = debugging(home).title("Slow checkout")
    checkout.block({"type": "thinking", "thinking": "The planner scans every order."})
    checkout.shell("psql -f explain.sql", "Seq Scan on orders\n" * 40 + "LedgerTimeoutError: 30 s")
    agent = subagent_of(checkout, home, f"{checkout.id}/subagents/agent-a1.jsonl")
    agent.user("Profile the basket").reply("The flamegraph is flat.")
    fork(checkout, home).user(f"Log in with {LEAKED} and try again")
    fixed(home)
    blog = CodexSession(home, "/home/dev/blog").user("证书过期以后博客无法启动")
    blog.shell("certbot renew", "Renewed.").reply("The certificate is good for ninety days.")
    ClaudeSession(home, FORGOTTEN).user("Plan the zeppelin party")
    await crystal.import_conversations()

    await crystal.summaries.submit(checkout.id, NOTE)
    pool = (await write(crystal, **RETRIED)).note_id
    wrong = (await write(crystal, **DATES)).note_id
    await write(crystal, **DATES | {"resolution": "Store the zone"}, given={"supersedes": wrong})
    rule = (await crystal.notes.create({"title": "Deploy on Fridays"}, Path(SHOP))).id
    await crystal.notes.update(rule, {"title": "Never deploy on Fridays"}, add_tags=["releases"])
    await crystal.notes.link(rule, pool, "caused_by", "It ran dry over a weekend")
    await crystal.notes.unlink((await crystal.notes.link(pool, rule, "extends")).id)
    retired = (await crystal.notes.create({"title": "Indent with tabs"}, None)).id
    await crystal.notes.update(retired, retired=True)
    erased = (await crystal.notes.create({"title": "Hire a zeppelin"}, None)).id
    await crystal.forget(await crystal.would_forget([erased], [FORGOTTEN], text=LEAKED))
    await crystal.embed()


async def reading(crystal):
    """All that the store holds, as the interfaces get it."""
    listed = (await crystal.conversations()).items
    whole = [await crystal.conversation(each.id) for each in listed]
    whole += [await crystal.conversation(agent.id) for each in whole for agent in each.subagents]
    notes = [
        note for old in (False, True) for note in (await crystal.notes.page(retired=old)).items
    ]
    read = {
        "conversations": whole,
        "notes": notes,
        "revisions": [each for note in notes for each in await crystal.notes.history(note.id)],
        "relations": [each for note in notes for each in await crystal.notes.relations(note.id)],
        "tags": await crystal.notes.tags(),
    }
    read = {name: json.loads(wire.encode(items)) for name, items in read.items()}
    for conversation in read["conversations"]:
        del conversation["resume"]  # each system spells it differently
    buried = await crystal.store.read(rows, "SELECT kind, uid FROM tombstones ORDER BY 1, 2")
    return read | {"tombstones": list(map(list, buried))}


def move_home(folder, home):
    with closing(connect(folder)) as db:
        db.execute(
            """UPDATE sessions SET file_path = replace(file_path, :home, '/home/dev');
            UPDATE source_files SET path = CAST(replace(path, :home, '/home/dev') AS BLOB);
            UPDATE transcripts SET cursor = NULL; VACUUM""",
            {"home": str(home)},
        )


async def keep(model):
    name = KEPT / str(max(MIGRATIONS))
    if name.with_suffix(".json").exists():
        sys.exit(f"A store of format {name.name} is kept already.")
    with tempfile.TemporaryDirectory() as scratch:
        home, folder = Path(scratch, "home"), Path(scratch, "data")
        os.environ.clear()
        os.environ.update(HOME=str(home), USERPROFILE=str(home), HF_HUB_OFFLINE="1")
        async with with_model(folder, model) as crystal:
            await fill(crystal, home)
            move_home(folder, home)
            read = json.dumps(await reading(crystal), ensure_ascii=False, separators=(",", ":"))
        store = (folder / FILE_NAME).read_bytes()
        assert scratch.encode() not in store
    name.with_suffix(".db.xz").write_bytes(lzma.compress(store))
    name.with_suffix(".json").write_text(read + "\n", "utf-8")


if __name__ == "__main__":
    asyncio.run(keep(Path(sys.argv[1]).absolute()))
