"""Conversations that hold something to forget, and the short way to forget it."""

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession, CodexSession
from tests.helpers.related import spawned_by, subagent_of


async def forget(crystal, **what):
    await crystal.import_conversations()
    await crystal.forget(await crystal.would_forget(**what))


def delegate(session, home):
    if isinstance(session, CodexSession):
        agent = CodexSession(home, source=spawned_by(session))
    else:
        agent = subagent_of(session, home, f"{session.id}/subagents/agent-a1.jsonl")
    return agent.user("Profile checkout").reply("It is slow.")


PADDING = "compiling module\n" * 30
WORDS = "Quokkas", "wombatLedger", "numbats", "platypus_feeder"


def telling(home, **options):
    session = ClaudeSession(home, **options).user(f"What do {WORDS[0]} eat?").title(WORDS[1])
    return session.shell("make", PADDING + WORDS[2]).edit(f"/srv/{WORDS[3]}.py", "a", "b")


SECRET = "Quokkas-wombatLedger_77"


def leaking(home, secret=SECRET, **options):
    session = ClaudeSession(home, **options).user(f"Log in with {secret} please").title(secret)
    session.block({"type": "thinking", "thinking": f"Try {secret}."})
    session.shell(f"login {secret}", f"{PADDING}got {secret}!").edit(
        f"/srv/{secret}/a.py", "a", "b"
    )
    session.tool(f"mcp__{secret}__ask", {"query": secret}, "ok")
    session.line("user", message={"role": "user", "content": "Go on"}, gitBranch=secret)
    return session.write({"type": "queue-operation", "operation": "enqueue", "content": secret})
