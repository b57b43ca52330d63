"""The two things that a language model does for crystal: write a note, and link it."""

from typing import TypeVar

from pydantic import BaseModel

from crystal_mcp import usage
from crystal_mcp.config import Config
from crystal_mcp.errors import ModelError
from crystal_mcp.llm.chat import Chat
from crystal_mcp.llm.providers import model_name
from crystal_mcp.notes.models import Relation
from crystal_mcp.redact import redact
from crystal_mcp.store.db import Connection
from crystal_mcp.store.pool import Store
from crystal_mcp.summaries import drafts, jobs, linking, material, state, transcript
from crystal_mcp.summaries.jobs import Job

M = TypeVar("M", bound=BaseModel)

ANSWER_TOKENS = 500


class Writer:
    """Serves the settings in force when it was made. No transaction waits on the model."""

    def __init__(self, config: Config, store: Store) -> None:
        self.settings = config.load().llm
        self._config, self._store = config, store
        self._chat = Chat(self.settings, config.environ)
        self._tokens_under_way = 0

    async def aclose(self) -> None:
        await self._chat.aclose()

    async def summarize(self, job: Job) -> Job | None:
        """Returns the job's next step, if a note came of it."""
        found = await self._store.read(material.gather, job.target)
        judged = job.kind != "keep" and not await self._store.read(state.note_of, job.target)
        instructions = drafts.INSTRUCTIONS + drafts.VERDICT * judged
        sample = "".join(
            turn.instruction[:500] + "".join(turn.replies)[:500] for turn in found.turns[:20]
        )
        text = transcript.prepare(found.turns, await self._chat.room(len(instructions), sample))
        output = drafts.JudgedDraft if judged else drafts.Draft
        draft = await self._ask("summarize", instructions, text, output)

        def save(db: Connection) -> Job | None:
            if job.id not in jobs.running(db):
                return None
            if isinstance(draft, drafts.JudgedDraft) and not draft.worth_keeping:
                reason = redact(draft.reason)[:500] or "The model found nothing to reuse."
                state.mark(db, job.target, "filtered", reason, found.revision)
                jobs.complete(db, job)
                return None
            return jobs.move_on_to_relations(db, job, state.save(db, found, content))

        content = await self._store.read(
            lambda db: drafts.content_of(draft, found, lambda: material.quotable(db, job.target))
        )
        return await self._store.write(save)

    async def relate(self, note: int) -> list[Relation]:
        question = await self._store.read(linking.question, note)
        if not question.candidates:
            return []
        room = await self._chat.room(len(linking.INSTRUCTIONS), question.lines[0])
        answer = await self._ask(
            "relate", linking.INSTRUCTIONS, question.prompt(room), linking.Links
        )
        return await self._store.write(linking.save, question, answer) if answer.links else []

    async def _ask(self, purpose: str, instructions: str, prompt: str, output: type[M]) -> M:
        planned = usage.estimate(instructions + prompt) + ANSWER_TOKENS
        self._tokens_under_way += planned
        tokens = 0
        try:
            cap = self._config.load().daily_token_cap
            await self._store.read(usage.check, cap, self._tokens_under_way)
            answer = await self._chat.ask(instructions, prompt, output)
            tokens = answer.tokens or planned
            return answer.value
        except ModelError as error:
            tokens = error.tokens
            raise
        finally:
            self._tokens_under_way -= planned
            if tokens:
                model = f"{self.settings.provider}:{model_name(self.settings)}"
                await self._store.write(usage.record, purpose, model, tokens)
