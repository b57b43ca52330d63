"""The graph of notes."""

import pytest

from crystal_mcp.errors import InvalidInput, NotFound
from crystal_mcp.notes.relations import TYPES
from tests.helpers.summarizing import create, debugging, drained, summarize_all, write_note


def link(target, type="EXTENDS", confidence=0.8):
    return {
        "target_id": target,
        "relation_type": type,
        "confidence": confidence,
        "description": "So",
    }


async def links(crystal, id):
    return [(r.relation_type, r.created_by) for r in await crystal.notes.relations(id)]


async def test_each_of_the_eight_types_can_be_added_and_removed(crystal):
    first, second = await create(crystal, "One"), await create(crystal, "Two")
    added = [await crystal.notes.link(first, second, type.lower(), "Why") for type in TYPES]
    assert len(added) == 8 and await crystal.notes.relations(second) == added
    assert {(r.confidence, r.description, r.source_title) for r in added} == {(1, "Why", "One")}
    for relation in added:
        await crystal.notes.unlink(relation.id)
    assert (await crystal.notes.graph()).edges == []
    assert await crystal.notes.link(first, second, "extends")


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        ((1, 1, "EXTENDS"), "itself"),
        ((2, 1, "SIMILAR_TO"), "already linked"),
        ((1, 2, "LIKES"), "no relation type"),
        ((1, 9, "EXTENDS"), "no note 9"),
    ],
)
async def test_a_bad_link_is_refused(crystal, asked, cause):
    await crystal.notes.link(
        await create(crystal, "One"), await create(crystal, "Two"), "SIMILAR_TO"
    )
    with pytest.raises((InvalidInput, NotFound), match=cause):
        await crystal.notes.link(*asked)


async def test_a_summary_is_followed_by_discovery_of_sound_links_only(crystal, home, model):
    known = await create(crystal, "Checkout under load")
    debugging(home)
    offered = [link(known), link(known, "CAUSED_BY", 0.2), link(known, "LEADS_TO", 7), link(99)]
    model.answer = lambda *asked: write_note(*asked) | {"links": offered}
    await summarize_all(crystal)
    assert await links(crystal, known) == [("EXTENDS", "llm")]


async def test_a_notes_own_rare_words_do_not_crowd_out_its_candidates(crystal, model):
    known = await create(crystal, "Pooler")
    own = "alpha bravo charlie delta echo foxtrot golf hotel india juliet kilo lima mike"
    model.answer = lambda *_: {"links": [link(known)]}
    assert await crystal.summaries.discover_relations(await create(crystal, f"{own} pooler"))


async def test_batch_discovery_skips_linked_notes_and_removed_links(crystal, model):
    first, second, third = [await create(crystal, f"Pooler {n}") for n in range(3)]
    await crystal.notes.link(first, second, "REFERENCES")
    await crystal.notes.unlink((await crystal.notes.link(third, first, "EXTENDS")).id)
    model.answer = lambda *_: {"links": [link(first)]}
    assert (await crystal.summaries.request_relations()).queued == 2
    assert (await drained(crystal)).completed == 2
    assert await links(crystal, second) == [("REFERENCES", "manual"), ("EXTENDS", "llm")]
    assert await links(crystal, third) == []


async def test_vectors_link_notes_for_as_long_as_they_are_alike(crystal, with_model):
    first = await create(crystal, "The database connection pool is exhausted under load")
    second = await create(crystal, "Under heavy load the database pool runs out of connections")
    other = await create(crystal, "Centre the logo with flexbox")
    await crystal.embed()
    assert await links(crystal, first) == [("SIMILAR_TO", "vectors")]
    assert await links(crystal, other) == []
    await crystal.notes.update(second, {"title": "Renew the TLS certificate"})
    await crystal.embed()
    assert await links(crystal, first) == []


async def test_expand_follows_a_link_and_names_it(crystal):
    async def hits(expand):
        found = await crystal.search("zeppelin", expand=expand)
        return [(hit.note_id, hit.via_relation) for hit in found.hits]

    first, second = await create(crystal, "Zeppelin"), await create(crystal, "Helium")
    await crystal.notes.link(first, second, "DEPENDS_ON")
    assert await hits(False) == [(first, None)]
    assert await hits(True) == [(first, None), (second, "DEPENDS_ON")]
    await crystal.notes.update(second, retired=True)
    assert await hits(True) == [(first, None)]
