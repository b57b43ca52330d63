"""Notes as their owner edits them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crystal_mcp.errors import InvalidInput, NotFound
from crystal_mcp.models.notes import Content
from crystal_mcp.notes import content, editing, writing
from tests.helpers.generated_secrets import SECRET, TOKEN
from tests.helpers.summarizing import NOTE, create, debugging, notes_of, summarize_all, write_note

WRITTEN = Content(
    title="Pooler",
    summary="One.\n\n== FAILURES ==\n    indented",
    key_conclusions=["First\n\n  more", "- second"],
    tags=["db"],
)
SHOWN = editing.as_text(WRITTEN)


async def hits(crystal, query):
    return [hit.note_id for hit in (await crystal.search(query)).hits]


def test_a_note_is_written_tagged_and_listed_from_the_command_line(cli, tmp_path):
    note = cli("notes", "create", "Pooler", "-m", "-", "-t", "DB, #Ops", input="字", cwd=tmp_path)
    assert (note["summary"], note["tags"], note["scope"]) == ("字", ["db", "ops"], "project")
    assert cli("notes", "tag", note["id"], "--remove", "DB", "Absent")["tags"] == ["ops"]
    assert [(tag["name"], tag["count"]) for tag in cli("tags")] == [("ops", 1)]
    assert cli("notes", "list", "--tag", "Ops", "--search", "POOL")["total"] == 1


async def test_an_edit_is_searchable_at_once_and_can_be_reverted(crystal):
    id = await create(crystal, "Zeppelin")
    assert (await crystal.notes.update(id, {"title": "Airship"})).is_edited
    assert (await hits(crystal, "zeppelin"), await hits(crystal, "airship")) == ([], [id])
    await crystal.notes.update(id, revert_to=1)
    titles = [revision.content.title for revision in await crystal.notes.history(id)]
    assert titles == ["Zeppelin", "Airship", "Zeppelin"]


async def test_rewriting_text_reaches_revisions_tags_and_links(crystal):
    id, other = await create(crystal, "Zeppelin", tags=["zeppelin"]), await create(crystal, "Kite")
    await crystal.notes.update(id, {"pitfalls": ["Smoking in a zeppelin"]})
    await crystal.notes.link(id, other, "EXTENDS", "as a zeppelin does")

    def censor(text, _):
        return text.replace("eppelin", "***")

    assert await crystal.store.write(writing.rewrite_text, censor) == {id}
    notes = crystal.notes
    kept = await notes.get(id), await notes.history(id), await notes.relations(id)
    assert "eppelin" not in str([*kept, await notes.tags()])
    assert len(kept[1]) == 2


async def test_a_retired_note_is_out_of_sight_until_restored(crystal):
    id = await create(crystal, "Zeppelin", tags=["air"])
    await crystal.notes.update(id, retired=True)
    assert await hits(crystal, "zeppelin") == await notes_of(crystal) == []
    assert (await crystal.notes.tags(), (await crystal.notes.page(retired=True)).total) == ([], 1)
    assert not (await crystal.notes.update(id, retired=False)).is_edited
    assert await hits(crystal, "zeppelin") == [id]
    reasons = [revision.reason for revision in await crystal.notes.history(id)]
    assert reasons == ["restored", "retired", "created"]


@pytest.mark.parametrize(
    "changes",
    [{"titel": "x"}, {"tags": "x"}, {"title": ""}, {"outcome_type": "x"}, {"summary": "x" * 10**6}],
)
async def test_a_bad_edit_changes_nothing(crystal, changes):
    id = await create(crystal, "Zeppelin")
    with pytest.raises(InvalidInput):
        await crystal.notes.update(id, changes)
    assert (await crystal.notes.get(id)).revision == 1


@pytest.mark.parametrize("id", [0, -1, 7, 2**70])
async def test_an_unknown_note_is_named(crystal, id):
    with pytest.raises(NotFound, match=f"no note {id}"):
        await crystal.notes.update(id, retired=True)
    assert await crystal.notes.relations(id) == []


@given(st.lists(st.sampled_from(["#", " ", ",", "\n", "É", "x" * 59, "y" * 199])).map("".join))
def test_cleaning_twice_changes_nothing_that_could_pass_for_an_edit(text):
    once = content.cleaned(Content(title=text, summary="s", pitfalls=[text], tags=[text]))
    assert content.cleaned(once) == once


@pytest.mark.parametrize("saved", [SHOWN, SHOWN.replace("  \n", "\n"), SHOWN.rstrip()])
def test_an_editors_habits_are_no_change(saved):
    assert editing.changes(SHOWN, saved) == {}


def test_only_what_was_changed_in_the_editor_is_saved():
    saved = SHOWN.replace("- db", "* db\n\nops\n-").replace("more", "less")
    assert editing.changes(SHOWN, saved) == {
        "key_conclusions": ["First\n\n  less", "- second"],
        "tags": ["db", "ops"],
    }


@pytest.mark.parametrize("saved", ["Stray\n" + SHOWN, SHOWN.replace("Summary", "Sumary")])
def test_text_under_no_known_heading_is_refused(saved):
    with pytest.raises(InvalidInput, match="no heading"):
        editing.changes(SHOWN, saved)


async def test_secrets_are_redacted_however_a_note_comes_in(crystal, home, model):
    leaky = NOTE | dict.fromkeys(["title", "summary", "root_cause", "resolution"], f"Use {TOKEN}")
    leaky |= {name: [TOKEN] for name in ("tags", "files_touched", "error_signatures")}
    first = await create(crystal, **leaky, code_snippets=[{"code": TOKEN, "description": TOKEN}])
    second = await create(crystal, "Plain")
    await crystal.notes.update(second, leaky, add_tags=[f"x,{TOKEN}"])
    await crystal.notes.link(first, second, "EXTENDS", TOKEN)
    session = debugging(home)
    link = {"target_id": first, "relation_type": "EXTENDS", "confidence": 1, "description": TOKEN}
    model.answer = lambda *asked: write_note(*asked) | leaky | {"links": [link]}
    assert (await summarize_all(crystal)).completed == 1
    await crystal.summaries.submit(session.id, leaky | {"key_conclusions": [TOKEN]})
    debugging(home)
    model.answer = lambda *_: {"worth_keeping": False, "reason": TOKEN}
    assert (await summarize_all(crystal)).completed == 1
    stored = b"".join(file.read_bytes() for file in crystal.config.folder.glob("crystal.db*"))
    assert b"[REDACTED:" in stored and SECRET[:16].lower().encode() not in stored.lower()
