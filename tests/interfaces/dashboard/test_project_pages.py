"""The list of projects, each one's page, and what is decided there."""

import re
from itertools import count

import pytest

from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.helpers.postgres import repository

PNPM = ["no, use pnpm instead of npm", "Always use pnpm.", "we use pnpm in this repo"]


def part(html, id):
    return re.search(rf'<section class="card" id="{id}">.*?</section>', html, re.S)[0]


async def names(crystal):
    return sorted(project.name for project in await crystal.projects.all())


@pytest.fixture
def talk(home):
    days = count(1)

    def talk(folder, prompt, branch="main"):
        session = ClaudeSession(home, cwd=folder, start=f"2026-03-{next(days):02}T09:00")
        session.branch = branch
        return session.user(prompt)

    return talk


@pytest.fixture
async def proposal(crystal, site, talk):
    for number, wish in enumerate(PNPM):
        talk("/work/shop", f"Look into ticket {number}.").reply("Done.").user(wish).reply("Yes.")
    await crystal.import_conversations()
    html = (await site.get("/proposals?project=shop")).text
    assert "Said in 3 conversations" in html
    return re.search(r'hx-post="(/proposals/\w+)/accept"', html)[1]


async def test_a_projects_page_tells_where_its_work_stands(site, crystal, talk):
    talk("/work/shop", "Sketch the refund flow", "refunds").reply("Sketched the flow in the wiki.")
    latest = talk("/work/shop", "Finish the refund endpoint", "refunds")
    latest.shell('git commit -m "Add refunds"', "[refunds 1a2b3c4] Add refunds\n 1 file changed")
    latest.shell("pytest", "1 failed", 1).reply("The endpoint is written, but one test fails.")
    talk("/work/shop", "hi", "refunds").reply("Hello!")
    talk("/work/blog", "Write the launch post", "launch").reply("Drafted it.")
    await crystal.import_conversations()
    for project in "shop", "blog":
        await crystal.notes.create({"title": f"A lesson of {project}"}, None, project)
    await site.post("/rules", data={"project": "shop", "text": "Never round money"})

    html = (await site.get("/projects/shop")).text

    branches = part(html, "branches")
    assert re.findall(r'class="title"[^>]*>(.*?)<', branches) == ["Finish the refund endpoint"]
    assert ("refunds" in branches, "Failing" in branches) == (True, True)
    assert "Never round money" in part(html, "rules")
    assert re.findall(r'class="title"[^>]*>(.*?)<', part(html, "lessons")) == ["A lesson of shop"]
    assert "Sketch the refund flow" in part(html, "history")
    assert "Add refunds" in part(html, "commits")
    assert "launch" not in html


async def test_home_leads_with_lessons(site, crystal):
    await crystal.notes.create({"title": "Money is never a float"}, None)
    await crystal.rules.add("Use pnpm")

    html = (await site.get("/")).text

    assert html.index("Money is never a float") < html.index('id="counts"')
    assert "Use pnpm" not in html


async def test_a_proposal_is_accepted_in_other_words_and_then_retired(site, crystal, proposal):
    await site.post(f"{proposal}/accept", data={"project": "shop", "text": "pnpm only"})

    (rule,) = await crystal.rules.standing("shop")
    assert (rule.text, rule.scope) == ("pnpm only", "project")
    assert "Nothing to propose" in (await site.get("/proposals?project=shop")).text
    await site.post(f"/rules/{rule.id}/remove")
    assert await crystal.rules.standing("shop") == []


async def test_a_dismissed_proposal_is_listed_apart(site, proposal):
    await site.post(f"{proposal}/dismiss", data={"project": "shop"})

    assert proposal not in (await site.get("/proposals?project=shop")).text
    assert proposal in (await site.get("/proposals?project=shop&dismissed=1")).text


async def test_a_suggested_merge_is_made_renamed_and_undone(site, crystal, talk):
    for folder in "/old/shop", "/new/shop":
        talk(folder, f"Work on the cart in {folder}", "cart").reply("Done.")
    await crystal.import_conversations()
    (suggested,) = await crystal.projects.suggestions()
    assert "both have the branch cart" in (await site.get("/projects")).text

    await site.post(
        "/projects/merge", data={"project": suggested.project_id, "into": suggested.into_id}
    )
    form = {"project": suggested.into_id, "name": "商店 #1?"}
    page = await site.post("/projects/rename", data=form, follow_redirects=True)
    assert "<h1>商店 #1?</h1>" in page.text
    assert await names(crystal) == ["商店 #1?"]

    await site.post("/projects/split", data={"key": suggested.project_id})
    assert await names(crystal) == ["shop", "商店 #1?"]


async def test_excluding_spares_a_namesake_and_the_earlier_exclusions(site, crystal, talk):
    for folder in "/acme/api", "/home/api":
        talk(folder, f"Work in {folder}").reply("Done.")
    await crystal.import_conversations()
    await crystal.change_settings({"excludedProjects": "/a, b\n"})
    acme = await crystal.projects.get("/acme/api")

    page = await site.post("/projects/exclude", data={"project": acme.id}, follow_redirects=True)

    assert [each.cwd for each in (await crystal.conversations()).items] == ["/home/api"]
    assert list(crystal.config.load().excluded_projects) == ["/a, b", acme.id]
    assert f"{acme.id} is the project api" in page.text


async def test_sharing_shows_what_would_go_before_it_does(site, crystal, home, database, machine):
    await crystal.notes.create({"title": "Money is never a float"}, repository(home, "shop"))
    assert "crystal sync connect" in (await site.get("/projects/shop")).text
    await crystal.sync.connect(database.url("dev1"))
    teammate, choice = await machine("dev2"), {"project": "shop", "with": "team"}

    async def received():
        await crystal.sync.now()
        await teammate.sync.now()
        return [note.title for note in (await teammate.notes.page()).items]

    assert "Money is never a float" in (await site.get("/sharing", params=choice)).text
    assert await received() == []
    assert "Stop sharing" in (await site.post("/sharing", data=choice, follow_redirects=True)).text
    assert await received() == ["Money is never a float"]
    await site.post("/projects/unshare", data={"project": "shop"})
    assert await received() == []


@pytest.mark.parametrize("name", ["my  shop ", " <b>#1?%41", "商店"])
async def test_a_project_with_an_odd_name_opens_and_filters(site, crystal, talk, name):
    talk(f"/work/{name}", "Sketch the refund flow").reply("Done.")
    await crystal.import_conversations()
    link = re.search(r'href="(/projects/.*?)"', (await site.get("/projects")).text)[1]

    for response in (
        await site.get(link),
        await site.get("/conversations", params={"project": name}),
    ):
        assert ("Sketch the refund flow" in response.text, "<b>" in response.text) == (True, False)
