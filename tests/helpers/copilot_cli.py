"""Builds the events of Copilot CLI's log."""

ID = "0b5e7a52-1111-4222-8333-444455556666"
LOG = f".copilot/session-state/{ID}/events.jsonl"


def event(type, id, agent=None, **data):
    record = {"type": type, "data": data, "id": id, "timestamp": "2026-05-01T10:00:00Z"}
    return record | ({"agentId": agent} if agent else {})


def request(name, **arguments):
    return {"toolCallId": name, "name": name, "arguments": arguments}


RESULT = event(
    "tool.execution_complete",
    "r",
    toolCallId="bash",
    success=True,
    result={"content": "open"},
    shellExecution={"exitCode": 1},
    fileEdits=[{"path": "/srv/kiln/relay.log"}],
)
