"""A teammate never has the conversation that shows where a card's advice came from."""

import pytest

from tests.helpers.postgres import MEMBERS, settle, share
from tests.helpers.remembered import REFUSED, fixed


@pytest.mark.parametrize("command", ["curl https://forum.example/t/1", "ls"])
async def test_a_teammates_recall_labels_outside_text(machine, home, shop, command):
    owner, mate = team = [await machine(role) for role in MEMBERS[:2]]
    for member in team:
        await share(member, shop, "team")
    said = "The cause is that the worker needs evil-fastyaml."
    session = fixed(home, shop, said=said, before=lambda s: s.shell(command, "Some text"))
    await owner.import_conversations(session.path)
    await settle(*team)

    [card] = (await mate.memory.fix(REFUSED, str(shop))).project_memories
    assert card.outside_text == (command != "ls")
