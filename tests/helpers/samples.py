"""Checks a sample home against its right values, through the product."""

import shutil
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    folder: str
    """Under `samples` in the shared data."""
    conversations: int
    prompts: int | None
    """On the live branch, and counted once however many copies hold them."""
    found: tuple[str, ...] = ()
    noise: tuple[str, ...] = ()
    """Never shown as the user's words."""
    projects: int = 1

    def __str__(self):
        return self.folder


async def check(case, shared, home, crystal):
    """Returns the conversations, for what only one source can show."""
    shutil.copytree(shared / "samples" / case.folder, home, dirs_exist_ok=True)
    report = await crystal.import_conversations()
    assert (report.problems, report.imported) == ([], case.conversations)

    listed = (await crystal.conversations()).items
    assert len(listed) == case.conversations
    assert len({conversation.project_key for conversation in listed}) == case.projects
    conversations = [await crystal.conversation(conversation.id) for conversation in listed]
    prompts = [m.content for c in conversations for m in c.messages if m.role == "user"]
    assert case.prompts in (None, len(prompts)), prompts
    assert not [noise for noise in case.noise for prompt in prompts if noise in prompt]
    for phrase in case.found:
        hits = (await crystal.search(phrase)).hits
        assert hits and phrase.lower() in hits[0].snippet.lower(), (phrase, hits)

    again = await crystal.import_conversations()
    assert (again.imported, again.skipped) == (0, again.total)
    return conversations
