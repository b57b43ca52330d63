"""Writes transcripts as the real clients do, a line at a time."""

import json
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self


class Log:
    def __init__(self, path: Path, start: str | None) -> None:
        self.path = path
        self.now = datetime.fromisoformat(start or "2026-03-14T09:00:00").replace(tzinfo=UTC)
        path.parent.mkdir(parents=True, exist_ok=True)

    def write(self, record: object) -> Self:
        return self.append(json.dumps(record, separators=(",", ":")).encode() + b"\n")

    def append(self, data: bytes) -> Self:
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def tick(self) -> str:
        self.now += timedelta(seconds=1)
        return self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")


class ClaudeSession(Log):
    def __init__(
        self,
        home: Path,
        id: str | None = None,
        cwd: Path | str = "/home/dev/shop",
        start: str | None = None,
    ) -> None:
        self.id, self.cwd = id or str(uuid.uuid4()), str(cwd)
        self.last: str | None = None
        self.branch = "main"
        folder = "".join(character if character.isalnum() else "-" for character in self.cwd)
        super().__init__(home / ".claude/projects" / folder / f"{self.id}.jsonl", start)

    def line(self, type: str, **fields: object) -> Self:
        parent, self.last = self.last, str(uuid.uuid4())
        common = {
            "sessionId": self.id,
            "cwd": self.cwd,
            "gitBranch": self.branch,
            "uuid": self.last,
        }
        return self.write(
            {"parentUuid": parent, "type": type, "timestamp": self.tick(), **common, **fields}
        )

    def user(self, content: object, **fields: object) -> Self:
        return self.line("user", message={"role": "user", "content": content}, **fields)

    def reply(self, text: str) -> Self:
        return self.block({"type": "text", "text": text})

    def block(self, block: object) -> Self:
        message = {"id": f"msg_{uuid.uuid4().hex}", "role": "assistant", "content": [block]}
        return self.line("assistant", message=message)

    def tool(self, name: str, input: object, output: object, failed: bool = False) -> Self:
        id = f"toolu_{uuid.uuid4().hex}"
        self.block({"type": "tool_use", "id": id, "name": name, "input": input})
        return self.user(
            [{"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed}]
        )

    def shell(self, command: str, output: str, exit_code: int = 0) -> Self:
        output = f"Exit code {exit_code}\n{output}" if exit_code else output
        return self.tool("Bash", {"command": command}, output, failed=bool(exit_code))

    def edit(self, path: Path | str, old: str, new: str) -> Self:
        input = {"file_path": str(path), "old_string": old, "new_string": new}
        return self.tool("Edit", input, f"The file {path} has been updated.")

    def title(self, text: str) -> Self:
        return self.write({"type": "ai-title", "aiTitle": text})


class CodexSession(Log):
    def __init__(
        self,
        home: Path,
        cwd: Path | str = "/home/dev/shop",
        start: str | None = None,
        **header: object,
    ) -> None:
        self.id = str(uuid.uuid4())
        name = f"rollout-2026-03-14T09-00-00-{self.id}.jsonl"
        super().__init__(home / ".codex/sessions/2026/03/14" / name, start)
        self.line("session_meta", id=self.id, cwd=str(cwd), **header)

    def line(self, kind: str, **payload: object) -> Self:
        return self.write({"timestamp": self.tick(), "type": kind, "payload": payload})

    def user(self, text: str) -> Self:
        return self.line("event_msg", type="user_message", message=text)

    def reply(self, text: str) -> Self:
        return self.line("event_msg", type="agent_message", message=text)

    def shell(self, command: str, output: str, exit_code: int = 0) -> Self:
        id, item = uuid.uuid4().hex, "response_item"
        arguments = json.dumps({"command": ["bash", "-lc", command]})
        result = json.dumps({"output": output, "metadata": {"exit_code": exit_code}})
        self.line(item, type="function_call", name="shell", arguments=arguments, call_id=id)
        return self.line(item, type="function_call_output", call_id=id, output=result)

    def edit(self, path: Path | str, old: str, new: str) -> Self:
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return self.shell(patch, f"Success. Updated the following files:\nM {path}")
