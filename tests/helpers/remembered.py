"""Memories and histories for the tests of the memory loop."""

from datetime import UTC, datetime, timedelta

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.models.memory import AgentTask, Memory, RecallOptions, RecallTask

SHOP = "/home/dev/shop"
BLOG = "/home/dev/blog"
REFUSED = "ConnectionError: redis refused 127.0.0.1:6379 for job 8f3a9c21d4 in /srv/a/worker.py:41"
REFUSED_AGAIN = (
    "ConnectionError: redis refused 10.0.0.7:6379 for job 77b0e1aa52 in /opt/worker.py:9"
)
POOL = {
    "title": "Connection pool ran dry",
    "summary": "The database connection pool ran dry under load",
    "root_cause": "Connections were not released after an exception",
    "resolution": "Release the connection in a finally block",
    "outcome_type": "fix",
}
DATES = {
    "title": "Report dates off by one day",
    "summary": "Dates were off by one day in the monthly reports",
    "root_cause": "Timestamps were stored in local time",
    "resolution": "Store timestamps in UTC",
}


async def write(crystal, folder=SHOP, *, mode="manual", task=None, given=None, **memory):
    """`given` holds the other arguments of a write."""
    task = AgentTask("Keep it running", project_dir=folder and str(folder), **task or {})
    return await crystal.memory.write(mode, task, Memory(**POOL | memory), **given or {})


async def recall(crystal, goal, folder=SHOP, *, mode="task", options=None, session=None, **task):
    task = RecallTask(goal, project_dir=folder and str(folder), **task)
    return await crystal.memory.recall(task, mode, RecallOptions(**options or {}), session)


def ids(items):
    return [getattr(item, "note_id", None) or item.conversation_id for item in items]


def fixed(home, folder=SHOP, error=REFUSED, said=None, id=None, before=lambda session: None):
    """A session, an hour ago, in which a command failed, a file was edited, and it passed."""
    start = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    session = ClaudeSession(home, id, folder, start).user("Get the worker going")
    before(session)
    session.shell("make worker", error, 1)
    session.reply(said or "The cause is that the worker dials the wrong host.")
    session.edit(f"{folder}/worker.py", 'HOST = "localhost"', 'HOST = "redis.internal"')
    return session.shell("make worker", "started")
