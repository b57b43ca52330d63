"""Uses the memory before and after /clear in the real Claude Code, and prints what happened.

python clear_trial.py TOOLS_FOLDER CLIENTS_FOLDER HOME

It all runs in a network with only loopback, against a scripted model.
"""

import json
import subprocess
import sys
from pathlib import Path

TOOLS = ("import_conversations", "recall_for_task", "write_task_memory", "get_note")
BEFORE = "Why does the zebra broker refuse channel seven?"
AFTER = "Start afresh"
MEMORY = {
    "outcome_type": "fix",
    "summary": "The ledger's lease ran out during long imports",
    "root_cause": "The lease was shorter than an import",
    "resolution": "Raise the lease to a minute",
}


def script(project):
    load = "select:" + ",".join(f"mcp__crystal__{tool}" for tool in TOOLS)
    task = {"goal": BEFORE.lower(), "project_dir": str(project)}
    return {
        BEFORE: [{"say": "The zebra broker refuses channel seven because its quota is six."}],
        AFTER: [
            {"call": "ToolSearch", "args": {"query": load}},
            {"call": "import_conversations", "args": {}},
            {"call": "recall_for_task", "args": {"task": task}},
            {
                "call": "write_task_memory",
                "args": {"mode": "manual", "task": task, "memory": MEMORY},
            },
            {"call": "get_note", "args": {"id": 1}},
        ],
    }


def main(tools, programs, home):
    sys.path.insert(0, tools)
    from drive_client import Client, enter_private_network, tool_answers
    from mock_model import MockModel

    enter_private_network()
    home = Path(home)
    model = MockModel(script(home / "shop"))
    client = Client("claude-code", Path(programs) / "claude", home, model)
    # Behind a shell, as behind uvx, the server is not the client's own child.
    server = ["sh", "-c", '"$0" -m crystal_mcp mcp; true', sys.executable]
    settings = ["CRYSTAL_PORT=0", "CRYSTAL_EMBEDDING_PROVIDER=none"]
    client.add_server("crystal", server, settings).check_returncode()
    # An import prepares the handshake, without which a busy machine may connect too late.
    importing = [sys.executable, "-m", "crystal_mcp", "import"]
    env = client.env | dict(setting.split("=") for setting in settings)
    subprocess.run(importing, env=env, check=True, capture_output=True)
    prompts = (
        {"type": "user", "message": {"role": "user", "content": text}}
        for text in (BEFORE, "/clear", AFTER)
    )
    options = "-p --verbose --input-format stream-json --output-format stream-json".split()
    said = "".join(json.dumps(prompt) + "\n" for prompt in prompts)
    done = client.run(*options, "--allowedTools", "mcp__crystal", stdin=said)
    events = map(json.loads, done.stdout.splitlines())
    sessions = list(dict.fromkeys(event["session_id"] for event in events))
    answers = max(([text for text, _ in tool_answers(r)] for r in model.requests), key=len)
    print(json.dumps({"sessions": sessions, "answers": dict(zip(TOOLS, answers[1:], strict=True))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
