"""Writing, finding and linking notes on the pages."""

import json
import re
from html import unescape

import pytest

from crystal_mcp.interfaces.dashboard.pages import markup
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from crystal_mcp.models.notes import Content, Evidence
from crystal_mcp.notes import relations

BY_HTMX = {"hx-request": "true"}
TRACE = "Traceback:\n  retry()\n  retry()\nTimeoutError"


async def write(crystal, *titles):
    return [(await crystal.notes.create({"title": title}, None)).id for title in titles]


async def posted_note(site, crystal, **form):
    response = await site.post("/notes/new", data=form)
    return await crystal.notes.get(int(response.headers["location"].removeprefix("/notes/")))


def boxes(html):
    """A form's text areas, as a browser would send them."""
    sent = {}
    for name, text in re.findall(r'<textarea name="(\w+)"[^>]*>(.*?)</textarea>', html, re.S):
        sent.setdefault(name, []).append(unescape(text).replace("\n", "\r\n"))
    return sent


async def drawn(site, query):
    html = (await site.get(f"/graph?{query}")).text
    nodes = json.loads(re.search(r'application/json">(.*?)</script>', html)[1])["nodes"]
    return [(node["title"], node["is_found"]) for node in nodes]


@pytest.fixture
async def session(crystal, home):
    session = ClaudeSession(home, cwd="/work/shop").user("Why is checkout slow?")
    session.shell("make test", TRACE, 1).reply("## The pool is too small\n\nIt has **two** slots.")
    await crystal.import_conversations()
    return session


@pytest.mark.parametrize("project", ["shop", ""])
async def test_a_note_is_written_for_a_project_or_for_all(site, crystal, session, project):
    form = {"title": "Pool", "summary": "    indented\r\nplain", "tags": "DB, pool"}

    note = await posted_note(site, crystal, **form, project=project, pitfalls=["a\r\nb", ""])

    assert (note.project_name, note.scope) == (project or None, "project" if project else "global")
    assert (note.summary, note.tags) == ("    indented\nplain", ["db", "pool"])
    assert note.pitfalls == ["a\nb"]


async def test_a_message_is_kept_with_itself_as_the_evidence(site, crystal, session):
    message = {"conversation": session.id, "position": 3}
    shown = (await site.get("/notes/new", params=message)).text
    assert 'value="The pool is too small"' in shown

    note = await posted_note(site, crystal, **boxes(shown), **message, title="Pool", project="shop")

    reply = "## The pool is too small\n\nIt has **two** slots."
    assert (note.title, note.summary, note.evidence) == (
        "Pool",
        reply,
        [Evidence(session.id, 3, reply)],
    )
    assert (note.project_name, note.branch, note.conversation_id) == ("shop", "main", session.id)


@pytest.mark.parametrize(
    ("prompt", "is_code"),
    [
        (TRACE, True),
        ("# why do src/**/*.py and pkg/__init__.py differ?", True),
        (r"Open C:\Users\_me", True),
        ("Never touch `src/*.py` or max_size.\n\n- ask first", False),
    ],
)
async def test_a_kept_prompt_reads_as_it_was_typed(site, crystal, home, prompt, is_code):
    session = ClaudeSession(home).user(prompt).reply("Yes.")
    await crystal.import_conversations()

    note = await posted_note(site, crystal, conversation=session.id, position=0)

    assert note.title == prompt.splitlines()[0]
    code = [snippet.code for snippet in note.code_snippets]
    assert (note.summary, code) == (("", [prompt]) if is_code else (prompt, []))


async def test_thinking_and_edits_can_be_kept(site, crystal, home):
    session = ClaudeSession(home).user("Why?").block({"type": "thinking", "thinking": "The pool."})
    session.edit("/a.py", "1", "2")
    await crystal.import_conversations()

    thought, edit = [
        await posted_note(site, crystal, conversation=session.id, position=at) for at in (1, 2)
    ]

    assert (thought.summary, edit.title) == ("The pool.", "Update File: /a.py")


@pytest.mark.parametrize("address", ["/notes/new", "/rules"])
async def test_an_old_form_cannot_write_into_an_excluded_project(site, crystal, session, address):
    await crystal.projects.exclude("shop")

    response = await site.post(address, data={"title": "A", "text": "Use pnpm", "project": "shop"})

    assert (response.status_code, "shop is excluded" in response.text) == (400, True)


@pytest.mark.parametrize("address", ["/conversations?", "/notes?", "/notes?retired=1&"])
async def test_each_list_finds_a_title_as_it_is_shown(site, crystal, home, address):
    title = "Drop `the_trailer` from ÉCOLE Straße reports"
    ClaudeSession(home).user("Go on").reply("Yes.").title(title)
    await crystal.import_conversations()
    (id,) = await write(crystal, title)
    await crystal.notes.update(id, retired="retired" in address)

    async def finds(words):
        return "Straße reports</a>" in (await site.get(f"{address}q={words}")).text

    typed = ["drop the_trailer from", "reports drop", "école", "STRASSE", "Straße rep…"]
    assert [words for words in typed if not await finds(words)] == []
    assert not await finds("drop invoices")


async def test_kept_output_is_code_and_is_excluded_with_its_conversation(site, crystal, session):
    note = await posted_note(site, crystal, conversation=session.id, position=2, title="Timeout")
    assert note.scope == "global"
    assert (note.summary, TRACE in note.code_snippets[0].code) == ("", True)

    await crystal.projects.exclude("shop")

    assert (await site.get(f"/notes/{note.id}")).status_code == 404


async def test_a_kept_note_is_forgotten_with_the_conversation_that_it_copies(
    site, crystal, session
):
    note = await posted_note(site, crystal, conversation=session.id, position=3, project="shop")

    plan = await crystal.would_forget(conversations=[session.id])
    assert note.id in plan.notes
    await crystal.forget(plan)

    assert (await site.get(f"/notes/{note.id}")).status_code == 404


async def test_a_message_that_is_not_there_cannot_be_kept(site, session):
    response = await site.get("/notes/new", params={"conversation": session.id, "position": 9})

    assert (response.status_code, "has no message 9" in response.text) == (404, True)


async def test_editing_a_list_leaves_its_other_items_and_the_other_fields_whole(site, crystal):
    fields = {"title": "A", "error_signatures": [TRACE], "summary": "a\r\nb", "pitfalls": ["  x"]}
    id = (await crystal.notes.create(fields, None)).id
    form = boxes((await site.get(f"/notes/{id}/edit")).text)
    form["error_signatures"][-1] = "KeyError"

    await site.post(f"/notes/{id}/edit", data=form)

    note = await crystal.notes.get(id)
    assert note.error_signatures == [TRACE, "KeyError"]
    assert (note.summary, note.pitfalls, note.root_cause) == ("a\r\nb", ["  x"], None)


@pytest.mark.parametrize("form", [{"title": "word " * 50}, {"title": "B", "tags": "x" * 61}])
async def test_what_is_too_long_is_refused_and_not_cut(site, crystal, form):
    (id,) = await write(crystal, "A")

    for address in "/notes/new", f"/notes/{id}/edit":
        response = await site.post(address, data=form, headers=BY_HTMX)
        assert (response.status_code, "may have" in response.text) == (400, True)

    assert [note.title for note in (await crystal.notes.page()).items] == ["A"]


@pytest.mark.parametrize(
    "typed", ["Run make all first", "first run", "ÜBER", "über wei", "连接池", "in the", "`make"]
)
@pytest.mark.parametrize("retired", ["", "1"])
async def test_the_filter_finds_a_note_by_its_words(site, crystal, typed, retired):
    ids = await write(
        crystal, "Run `make all` first in the Über weigher 数据库连接池", "Run it twice"
    )
    for id in ids:
        await crystal.notes.update(id, retired=bool(retired))

    html = (await site.get("/notes", params={"q": typed, "retired": retired})).text

    assert re.findall(r'href="/notes/(\d+)"', html) == [str(ids[0])]


async def test_a_removed_link_is_put_back_as_it_was(site, crystal):
    one, other = await write(crystal, "One", "Other")
    link = await crystal.store.write(relations.add, one, other, "EXTENDS", 0.7, '"Why"', "llm")

    row = (await site.post(f"/notes/{other}/relations/{link.id}/remove", headers=BY_HTMX)).text
    assert "Removed the link to “One”" in row
    assert await crystal.notes.relations(one) == []
    undo = json.loads(unescape(re.search(r'hx-vals="(.*?)"', row)[1]))
    await site.post(f"/notes/{other}/relink", data=undo)

    (back,) = await crystal.notes.relations(one)
    assert (back.target_note_id, back.relation_type) == (other, "EXTENDS")
    assert (back.confidence, back.description, back.created_by) == (0.7, '"Why"', "llm")


async def test_the_picker_offers_unlinked_notes_with_their_project_and_date(site, crystal, session):
    own, *linked = await write(crystal, *(f"Zeppelin {number}" for number in range(10)))
    for id in linked:
        await crystal.notes.link(id, own, "EXTENDS")
    free = await crystal.notes.create({"title": "A long talk of a zeppelin"}, None, "shop")

    html = (await site.get(f"/notes/{own}/link?q=zeppelin")).text

    assert re.findall(r'name="target" value="(\d+)"', html) == [str(free.id)]
    assert f'<span>shop</span><span><time datetime="{free.date}"' in html


async def test_the_graph_finds_a_note_and_hides_those_that_a_filter_leaves_unlinked(site, crystal):
    pool, lock, cache, index, _ = await write(crystal, "Pool", "Lock", "Cache", "Index", "Alone")
    await crystal.notes.link(pool, lock, "CAUSED_BY")
    await crystal.notes.link(cache, index, "EXTENDS")

    assert len(await drawn(site, "")) == 5
    assert await drawn(site, "type=EXTENDS") == [("Index", False), ("Cache", False)]
    assert await drawn(site, "q=pools") == [("Pool", True), ("Lock", False)]
    assert await drawn(site, "q=alo") == [("Alone", True)]


@pytest.mark.parametrize(
    ("title", "summary", "shown"),
    [
        ("Pool", "It is too small.", ("Pool", "It is too small.")),
        ("Pool", "Pool size is two. Raise it.", ("Pool", "Pool size is two. Raise it.")),
        ("Use a.py for…", "Use a.py for b.py too. Why not.", ("Use a.py for b.py too", "Why not.")),
        ("Let's test it", "yeah let's test it", ("Let's test it", "")),
    ],
)
def test_a_row_ends_its_headline_and_does_not_repeat_it(title, summary, shown):
    assert markup.gist(Content(title=title, summary=summary)) == shown
