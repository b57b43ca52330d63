"""Wherever a transcript holds a secret, no file of the data folder does."""

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession, Log
from tests.helpers.generated_secrets import RANDOM, SECRET, TOKEN
from tests.helpers.stored import archived

KEY = "-----BEGIN {0}-----\n{1}\n{1}\n-----END {0}-----".format("RSA PRIVATE KEY", RANDOM[:64])


async def test_no_secret_reaches_the_data_folder(crystal, home):
    claude = ClaudeSession(home).user(f"Use {TOKEN}").reply(TOKEN).title(f"About {TOKEN}")
    claude.block({"type": "thinking", "thinking": TOKEN})
    claude.shell(f"curl https://dev:{SECRET}@example.com", KEY)
    claude.edit(f"/keys/{TOKEN}", "", KEY).tool("mcp__vault__put", {"values": {"a": KEY}}, TOKEN)
    claude.write({"type": "summary", "summary": TOKEN, "leafUuid": "elsewhere"})
    for operation in ("enqueue", "enqueue", "remove"):
        claude.write({"type": "queue-operation", "operation": operation, "content": TOKEN})
    side = claude.path.with_suffix("") / "tool-results/b1.txt"
    side.parent.mkdir(parents=True)
    side.write_text("x " * ((1 << 19) - 15) + TOKEN + " y" * (1 << 20))  # across the cut
    claude.shell("make", f"<persisted-output>\nsaved to: {side}")
    claude.user("On a branch", gitBranch=TOKEN)
    git = {"branch": TOKEN, "repository_url": f"https://dev:a/{SECRET}@example.com/shop.git"}
    codex = CodexSession(home, git=git).user(TOKEN).shell(TOKEN, KEY).edit("a.py", "", TOKEN)
    Log(home / ".codex/session_index.jsonl", None).write({"id": codex.id, "thread_name": TOKEN})

    report = await crystal.import_conversations()
    assert (report.imported, report.skipped_records) == (2, {})
    files = [file.read_bytes() for file in crystal.config.folder.rglob("*") if file.is_file()]
    everything = b"".join(files) + "".join(archived(crystal)).encode()
    assert b"[REDACTED:" in everything
    assert everything.lower().count(SECRET[:16].lower().encode()) == 0
