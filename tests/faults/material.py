"""Conversations and memories drawn from a seed, each unlike every other."""

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from crystal_mcp.models.memory import AgentTask, Memory
from tests.faults.checks import holdings, run

SHOP = "/home/dev/shop"


def words(random, count):
    def word():
        return "".join(random.choice("bdfgklmnprstvz") + random.choice("aeiou") for _ in range(4))

    return " ".join(word() for _ in range(count))


def conversation(random, home, turns=3, output_lines=5):
    session = random.choice((ClaudeSession, CodexSession))(home)
    for _ in range(turns):
        session.user(words(random, 8)).shell("make", f"{words(random, 2)}\n" * output_lines)
        session.reply(words(random, 12))
    return session


def memory(random):
    """The arguments of `write_task_memory`."""
    fields = ("title", "summary", "root_cause", "resolution")
    return {
        "mode": "manual",
        "task": {"goal": "Keep it running", "project_dir": SHOP},
        "memory": {name: words(random, 6) for name in fields} | {"outcome_type": "fix"},
        "source_run_key": words(random, 1),
    }


def as_held(written):
    return {("note", written["memory"]["title"]): [written["memory"]["summary"]]}


async def remember(crystal, written):
    return await crystal.memory.write(
        written["mode"],
        AgentTask(**written["task"]),
        Memory(**written["memory"]),
        source_run_key=written["source_run_key"],
    )


def archive(random, home, conversations=4, notes=3, **size):
    """Adds what the store alone holds, since its transcripts are gone. Gives all that it holds."""
    sessions = [conversation(random, home, **size) for _ in range(conversations)]

    async def fill(crystal):
        await crystal.import_conversations()
        for _ in range(notes):
            await remember(crystal, memory(random))

    run(fill)
    for session in sessions:
        session.path.unlink()
    return holdings()
