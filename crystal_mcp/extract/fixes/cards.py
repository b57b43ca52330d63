"""Keeps fixes as notes: in each project one card for an error, or for a linter's rule."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from crystal_mcp.extract.base import StoredMessage, StoredSession
from crystal_mcp.extract.findings import Finding, NoteExtractor
from crystal_mcp.extract.fixes.diagnosis import AFTERWORD, LOOK_BACK, Fix, fixes
from crystal_mcp.extract.fixes.episodes import LONGEST_EPISODE
from crystal_mcp.models.notes import Content, Evidence, Snippet
from crystal_mcp.notes.content import distinct
from crystal_mcp.text.code.diffs import hunks
from crystal_mcp.text.code.languages import lint_rule
from crystal_mcp.text.code.signatures import signature, without_location, without_ports
from crystal_mcp.text.trimming import clipped

LONGEST_TITLE = 120
MOST_EXAMPLES = 4
MOST_LINT_ERRORS = 20


class FixCards(NoteExtractor):
    kind = "extracted-fix"
    reach = LONGEST_EPISODE + AFTERWORD

    def find(self, session: StoredSession, first: int) -> Iterator[Finding]:
        if not any(m.action == "shell" for m in session.messages(self.reach)):
            return
        # An earlier failure of the same episode may have had the same error.
        messages = session.messages(self.reach + LONGEST_EPISODE + LOOK_BACK)
        by_position = {message.position: message for message in messages}
        for fix in fixes(messages, first):
            error = signature(fix.errors[0])
            yield Finding(
                fix.failed_at,
                by_position[fix.passed_at].at,
                subject=f"rule {fix.rule}" if fix.rule else error,
                content=_card(session, fix, [by_position[at] for at in fix.evidence]),
            )

    def combine(self, found: Sequence[Content]) -> Content:
        """An error's card holds its latest fix, and a rule's card several examples."""
        card = super().combine(found)
        if not lint_rule(card.error_signatures[0]):
            return card
        errors = {signature(error): error for each in found for error in each.error_signatures}
        examples = distinct(snippet for each in found for snippet in each.code_snippets)
        return replace(
            card,
            error_signatures=list(errors.values())[:MOST_LINT_ERRORS],
            code_snippets=examples[:MOST_EXAMPLES],
            files_touched=distinct(example.description for example in examples[:MOST_EXAMPLES]),
        )

    def former_subject(self, content: Content) -> str:
        return without_ports(signature(content.error_signatures[0]))

    def variant(self, content: Content) -> Hashable:
        """The lines that were changed, or else the commands. A rule's examples are all one fix."""
        if any(map(lint_rule, content.error_signatures[:1])):
            return None
        edits = [hunk for snippet in content.code_snippets for hunk in hunks(snippet.code)]
        lines = {line for edit in edits for line in edit.added or edit.removed}
        return tuple(sorted(lines)) or content.resolution


def _title(fix: Fix) -> str:
    message = without_location(fix.errors[0])
    if not fix.rule:
        return message
    rule = "|".join(map(re.escape, fix.rule.split()))
    message = re.sub(rf"^error[: ] +|^(?:{rule}):? | +[(\[]?(?:{rule})[)\]]?$", "", message)
    return f"Lint rule {fix.rule}: {message}"


def _card(session: StoredSession, fix: Fix, cited: list[StoredMessage]) -> Content:
    def quote(message: StoredMessage) -> str:
        if message.position == fix.failed_at:
            return f"`{fix.command[:80]}` failed: {fix.errors[0]}"[:200]
        if message.position == fix.passed_at:
            return f"`{fix.command[:80]}` passed"
        files = " ".join(map(session.relative, message.files))
        return " ".join((f"Edited {files}" if files else message.text[:400]).split())[:160]

    files = distinct(edit.path for edit in fix.edits)
    steps = [f"Changed {', '.join(map(session.relative, files))}."] if files else []
    steps += [f"Ran `{command}`." for command in fix.remedies]
    return Content(
        title=clipped(_title(fix), LONGEST_TITLE),
        summary=fix.cause or "",
        outcome_type="fix",
        root_cause=fix.cause,
        resolution=" ".join(steps),
        code_snippets=[Snippet(edit.as_diff(), "diff", edit.path) for edit in fix.edits],
        error_signatures=fix.errors,
        files_touched=files,
        evidence=[Evidence(session.uid, message.position, quote(message)) for message in cited],
    )
