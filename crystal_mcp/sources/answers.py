"""Finds a person's words inside a tool's result: a typed answer, or the reason for a refusal."""

import re
from collections.abc import Container, Iterator
from zlib import crc32

from crystal_mcp.text.values import decoded, dig

QUESTION_TOOLS = frozenset(
    """AskUserQuestion request_user_input question ask_user ask_question AskQuestion ask_questions
    vscode_askQuestions copilot_askQuestions""".split()
)

# Each must start the result, or a file that quotes one would speak for the user.
_REFUSAL = re.compile(
    r"""(?:Error:\ )?(?:
        (?:The\ user\ doesn't\ want\ to|Permission\ for\ this\ tool\ use\ was\ denied)[^\n]{0,300}?
            (?:the\ user\ said|reason\ for\ the\ rejection):
        | The\ user\ rejected\ [^\n]{0,100}?feedback:
    )(.*)""",
    re.S | re.X,
)
_PLAN_REFUSAL = re.compile(r"Plan rejected\. User feedback:(.*)", re.S)
_CLIENT_AFTERWORD = re.compile(r"\n\n(?:Note: The user's next message|The plan is stored at)")
_QUOTED_ANSWERS = re.compile(r'[^"\n]{0,60}answered[^"\n]{0,30}: (?=")')
_AFTER_ANSWERS = re.compile(r"\. (?:You can now continue|Read the answers carefully)")
_NEXT_QUESTION = ', "'
_PLAIN_ANSWER = re.compile(r"User (?:responded|answered):(.*)", re.S)
_TYPED_KEYS = ("answers", "freeText", "freeformText")
_STOCK_ANSWERS = ("Unanswered", "None of the above", "(no option selected)", "(notes only)")


def offered_choices(arguments: object) -> list[int]:
    """Checksums of the strings in a question, since a cursor must hold no unredacted text."""
    return [_checksum(text) for text in _strings(arguments)]


def typed_answers(result: str, offered: Container[int]) -> str:
    """The answers to a question, less the choices that the agent worded itself."""
    typed = []
    for answer in _answers(result):
        # Several choices are joined by commas, and typed text comes last.
        pieces = answer.removeprefix("user_note:").strip().split(", ")
        choices = [
            n for n in range(1, 1 + min(len(pieces), 20)) if _are_choices(pieces[:n], offered)
        ]
        text = ", ".join(pieces[max(choices, default=0) :])
        if text and text not in _STOCK_ANSWERS:
            typed.append(text)
    return "\n".join(typed)


def refusal_reason(tool: str | None, result: str, failed: bool) -> str:
    if tool == "exit_plan_mode":  # which Gemini CLI counts as a success
        found = _PLAN_REFUSAL.match(result)
    else:
        found = _REFUSAL.match(result) if failed else None
    return _CLIENT_AFTERWORD.split(found[1])[0] if found else ""


def _answers(result: str) -> list[str]:
    if answers := dig(decoded(result), "answers"):
        each = answers.values() if isinstance(answers, dict) else answers
        listed = list(each) if isinstance(answers, dict | list) else [answers]
        typed = [
            [answer.get(key) for key in _TYPED_KEYS] if isinstance(answer, dict) else answer
            for answer in listed
        ]
        return list(_strings(typed))
    if plain := _PLAIN_ANSWER.match(result):
        return [plain[1]]
    return _quoted_answers(result) if _QUOTED_ANSWERS.match(result) else []


def _quoted_answers(result: str) -> list[str]:
    """From `"question"="answer" user notes: text, "question"="answer"`. Nothing is escaped."""
    pieces = _AFTER_ANSWERS.split(result)[0].split('"="')[1:]
    answers = []
    for number, piece in enumerate(pieces, 1):
        if number < len(pieces):
            answer, quote, _ = piece.partition('"' + _NEXT_QUESTION)
            piece = answer + '"' if quote else piece.rpartition(_NEXT_QUESTION)[0]
        answer, _, notes = piece.partition(" user notes: ")
        answers += [answer.partition(" selected preview:")[0].removesuffix('"'), notes]
    return answers


def _are_choices(pieces: list[str], offered: Container[int]) -> bool:
    whole = _checksum(", ".join(pieces)) in offered
    return whole or all(_checksum(piece) in offered for piece in pieces)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _checksum(text: str) -> int:
    return crc32(text.strip().encode())
