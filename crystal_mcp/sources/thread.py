"""Builds one session's messages for a parser: pairs tool calls, and tracks turns for rewinds."""

import re
from collections.abc import Sequence
from copy import copy

from msgspec import Struct, field

from crystal_mcp.sources import answers, observers
from crystal_mcp.sources.base import COMPACTION, PLAN, Action, Excerpt, Message, Role, Session
from crystal_mcp.sources.reading.outputs import cleaned
from crystal_mcp.sources.tools import Toolset, describe
from crystal_mcp.text import prompts
from crystal_mcp.text.values import dig, string

IMAGE_ONLY = "[image]"
MOST_OPEN_CALLS = 200
MOST_FOLDERS = 1000
LONGEST_TITLE = 200

_PLAN_TOOLS = ("ExitPlanMode", "exit_plan_mode", "create_plan", "CreatePlan")
_SUMMARY_FRAME = re.compile(
    r"\A(?:This session is being continued|Another language model started)[^\n]*"
    r"|^(?:Please continue the conversation|Continue the conversation from where"
    r"|If you need specific details from before compaction)[^\n]*",
    re.M,
)


class Thread(Struct, omit_defaults=True):
    """Small enough, once drained, to be saved in a cursor."""

    session: Session
    last_id: str | None = None
    has_prompt: bool = False
    turns: list[str] = field(default_factory=list)
    """The id of the message that opens each turn of the live branch."""
    open_calls: dict[str, tuple[str, Action]] = field(default_factory=dict)
    open_questions: dict[str, list[int]] = field(default_factory=dict)
    """The choices that each unanswered question offers."""
    open_plans: dict[str, str] = field(default_factory=dict)
    """The plans that wait for the user's approval."""
    messages: list[Message] = field(default_factory=list)
    abandoned: list[tuple[str, str]] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def open_turn(self, id: str, role: Role, text: str, at: int | None) -> None:
        self.turns.append(id)
        self._add(Message(id, role, text.strip(), at))

    def say(self, id: str, role: Role, text: str, at: int | None) -> None:
        text = text.strip()
        if text:
            self._add(Message(id, role, text, at))

    def summarise(self, id: str, text: str, at: int | None) -> None:
        """Add a compaction's summary, less the client's instructions round it."""
        text = _SUMMARY_FRAME.sub("", text).strip()
        if text:
            self._add(Message(id, "context", text, at, COMPACTION))

    def call(
        self,
        id: str,
        tool: str,
        arguments: object,
        at: int | None,
        action: Action | None = None,
        *,
        tools: Toolset | None = None,
    ) -> None:
        if tools:
            arguments, action = tools.arguments(arguments), action or tools.action(tool)
        action, text, files = describe(tool, arguments, action)
        if tool in answers.QUESTION_TOOLS:
            self.open_questions[id] = answers.offered_choices(arguments)
        elif tool in _PLAN_TOOLS:
            self.open_plans = {id: cleaned(string(dig(arguments, "plan"))).strip()}
        tool = cleaned(tool)
        if len(self.open_calls) == MOST_OPEN_CALLS:  # interrupted calls are never answered
            del self.open_calls[next(iter(self.open_calls))]
        self.open_calls[id] = tool, action
        self._add(Message(id, "tool_call", text, at, tool, action, id, files))

    def result(
        self,
        call: str,
        text: str,
        at: int | None,
        *,
        exit_code: object = None,
        failed: bool = False,
        files: Sequence[str] = (),
    ) -> None:
        tool, action = self.open_calls.pop(call, (None, None))
        code = exit_code if type(exit_code) is int else None
        failed = failed or bool(code)
        id, text = call + ":result", prompts.without_advice(text)
        self._add(Message(id, "tool_result", text, at, tool, action, call, files, failed, code))
        offered = self.open_questions.pop(call, None)
        words = answers.refusal_reason(tool, text, failed and not code)
        if not words and offered is not None:
            words = answers.typed_answers(text, offered)
        self.say(call + ":answer", "user", words, at)
        plan = self.open_plans.pop(call, None)
        if plan and not failed and not words:
            self._add(Message(call + ":plan", "context", plan, at, PLAN))

    def result_if_any(
        self, call: str, text: str, at: int | None, *, code: object = None, failed: bool
    ) -> None:
        """Editors often keep no result, and then none is made up."""
        if text or failed or type(code) is int:
            self.result(call, text, at, exit_code=code, failed=failed)

    def result_stating_code(
        self, call: str, text: str, at: int | None, code: re.Pattern[str], *, failed: bool
    ) -> None:
        """For clients that mark a command as failed, and then put its exit code in the text."""
        exit_code = None
        if self.action_of(call) == "shell":
            stated = code.findall(text) if failed else [0]
            exit_code = int(stated[-1]) if stated else None
        self.result(call, text, at, exit_code=exit_code, failed=failed)

    def action_of(self, call: str) -> Action | None:
        return self.open_calls[call][1] if call in self.open_calls else None

    def rewind(self, kept_turns: int) -> None:
        """Abandon everything after the first `kept_turns` turns."""
        if self.last_id and 0 <= kept_turns < len(self.turns):
            self.abandoned.append((self.turns[kept_turns], self.last_id))
            del self.turns[kept_turns:]

    def work_in(self, folder: str | None) -> None:
        """The first folder is the session's own."""
        session = self.session
        session.cwd = session.cwd or folder
        if folder and folder != session.cwd and folder not in session.folders:
            session.folders = [*session.folders[-MOST_FOLDERS:], folder]

    def retitle(self, title: str | None) -> None:
        if title and title.strip():
            self.session.title = as_title(title)

    def drain(self) -> Excerpt:
        self.session.branch = self.session.branch and cleaned(self.session.branch)  # for the cursor
        excerpt = Excerpt(copy(self.session), self.messages, self.abandoned, left_out=self.left_out)
        self.messages, self.abandoned, self.left_out = [], [], []
        if self.session.is_observer:
            excerpt.messages, excerpt.session.title = [], None
        return excerpt

    def _add(self, message: Message) -> None:
        handoff, typed = (
            prompts.split_handoff(message.text) if message.role == "user" else (None, "")
        )
        if handoff:
            self._add(Message(message.id, "context", handoff, message.at))
            self.say(message.id + ":typed", "user", typed, message.at)
            return
        if message.role == "user" and not self.has_prompt:
            self.has_prompt = True
            self.session.is_observer = observers.is_observer(self.session, message.text)
        self.last_id = message.id
        self.messages.append(message)


def as_title(text: str) -> str:
    return " ".join(cleaned(text).split())[:LONGEST_TITLE]
