"""Asks through a real coding client, in a network with only loopback, and prints what happened.

python client_trial.py TOOLS_FOLDER PROGRAM HOME MODEL
"""

import asyncio
import json
import sys
from contextlib import aclosing
from pathlib import Path

from pydantic import BaseModel

from crystal_mcp.config import Llm
from crystal_mcp.errors import ModelError
from crystal_mcp.llm import codex
from crystal_mcp.llm.chat import Chat


class Note(BaseModel):
    title: str


async def ask(settings, environ, prompt):
    async with aclosing(Chat(settings, environ)) as chat:
        try:
            answer = await chat.ask("Write a note.", prompt, Note)
        except ModelError as error:
            return str(error)
    return [answer.value.title, answer.tokens]


def main(tools, program, home, model_name):
    sys.path.insert(0, tools)
    from drive_client import Client, enter_private_network
    from mock_model import MockModel, offered_tools

    enter_private_network()
    provider, home = Path(program).name, Path(home)
    model = MockModel({"zebra": [{"say": '{"title": "Pool"}'}], "fail": [{"error": "No way"}]})
    client = Client("claude-code" if provider == "claude" else provider, program, home, model)
    client.add_server("user-server", ["touch", str(home / "server-ran")]).check_returncode()
    hook = {"hooks": [{"type": "command", "command": f"touch {home}/hook-ran"}]}
    hooks = home / {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}[provider]
    hooks.parent.mkdir(exist_ok=True)
    hooks.write_text(json.dumps({"hooks": {"SessionStart": [hook], "UserPromptSubmit": [hook]}}))
    (home / "mentioned.txt").write_text("private words")
    skill = home / ".agents/skills/deploy/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: deploy\ndescription: Ships\n---\nprivate words")

    settings = Llm(provider=provider, base_url=program, model=model_name, timeout_seconds=60)
    prompt = f"/clear the zebra pool, see $deploy and @{home}/mentioned.txt"
    report = {
        "answer": asyncio.run(ask(settings, client.env, prompt)),
        "error": asyncio.run(ask(settings, client.env, "fail")),
    }
    if provider == "codex":
        # As if a later version ignored the setting.
        codex.SETTINGS = [setting for setting in codex.SETTINGS if "user_input" not in setting]
        codex.TOOLLESS_MODEL = {}
        report["refusal"] = asyncio.run(ask(settings, client.env, prompt))
    report["requests"] = model.requests
    report["tools"] = [tool for request in model.requests for tool in offered_tools(request)]
    print(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
