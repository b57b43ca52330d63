import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from crystal_mcp.config import Config
from crystal_mcp.interfaces.demo import history
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.helpers.browsing import dashboard
from tests.helpers.summarizing import NOTE, write_note

expect.set_options(timeout=30_000)


def check_accessible(page):
    found = Axe().run(page).response["violations"]
    grave = [v for v in found if v["impact"] in ("serious", "critical")]
    assert [(v["id"], v["nodes"][0]["html"]) for v in grave] == [], page.url


def go(page, name):
    page.get_by_role("link", name=name, exact=True).first.click()
    page.wait_for_load_state()


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).first.click()


def test_a_walk_through_every_page(home, fake_models, monkeypatch):
    monkeypatch.setenv("CRYSTAL_EMBEDDING_PROVIDER", "none")
    fake_models.answer = lambda prompt, schema: (
        {"ready": True} if "ready" in schema["properties"] else write_note(prompt, schema)
    )
    with dashboard(permissions=["clipboard-read", "clipboard-write"]) as page:
        expect(page.get_by_text("Nothing here yet")).to_be_visible()
        history.write(home)
        press(page, "Import")
        expect(page.locator(".toast")).to_be_visible()
        expect(page.locator("#counts strong").first).to_have_text("5")
        check_accessible(page)

        go(page, "Settings")
        model = page.locator("#llm")
        model.get_by_label("Provider").select_option("custom")
        model.get_by_label("Model", exact=True).fill("plain-model")
        model.get_by_label("Address").fill(fake_models.url)
        press(model, "Save and test")
        expect(model).to_contain_text("Saved, and connected.")
        page.get_by_label("Cursor", exact=True).uncheck()
        press(page.locator("#sources"), "Save")
        expect(page.locator("#sources")).to_contain_text("Saved.")
        assert "cursor" not in Config().load().enabled_sources
        check_accessible(page)

        go(page, "Conversations")
        page.get_by_label("All projects").select_option("shop")
        expect(page.locator(".row")).to_have_count(3)
        expect(page).to_have_url(re.compile(r"/conversations\?project=shop$"))
        check_accessible(page)
        go(page, "Cart total is one cent short")
        expect(page.locator(".line.added")).to_contain_text("ROUND_HALF_UP")
        press(page, "Copy the command")
        assert "claude --resume" in page.evaluate("navigator.clipboard.readText()")
        check_accessible(page)
        press(page, "Summarize")
        go(page, "Open the note")
        expect(page.locator("h1")).to_have_text(NOTE["title"])

        go(page, "Edit")
        check_accessible(page)
        page.get_by_label("Title").fill("Money is never a float")
        press(page, "Save")
        expect(page.locator("h1")).to_have_text("Money is never a float")
        go(page, "Link a note")
        page.get_by_label("Find the other note").fill("DuplicatePreparedStatement")
        expect(page.locator(".row").first).to_contain_text("DuplicatePreparedStatement")
        page.get_by_label("Relation").select_option("CAUSED_BY")
        press(page, "Link")
        expect(page.locator("#related")).to_contain_text("Caused by")
        press(page, "Dark theme")
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        expect(page.locator(".validity")).to_contain_text("Unknown")
        check_accessible(page)

        go(page, "Graph")
        expect(page.locator("#canvas canvas")).to_be_visible()
        expect(page.locator("#results")).to_contain_text("1 link")
        page.get_by_label("Extends").check()
        expect(page.locator("#results")).to_contain_text("0 links")
        check_accessible(page)

        go(page, "Search")
        page.keyboard.type("cent")
        expect(page.locator(".hits mark").first).to_have_text("cent", ignore_case=True)
        check_accessible(page)

        go(page, "Notes")
        press(page, "简体中文")
        expect(page.locator("h1")).to_have_text("笔记")
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        check_accessible(page)


def test_the_keyboard_alone_gets_from_a_search_to_the_exact_message(home, cli):
    session = ClaudeSession(home)
    for turn in range(1250):
        output = "filler\n" * 5000 + "the zeppelin burst" if turn == 900 else "ok"
        session.user(f"Question {turn}").shell("make", output).reply(f"Answer {turn}")
    cli("import")

    with dashboard() as page:
        page.keyboard.press("/")
        expect(page.get_by_role("searchbox")).to_be_focused()
        page.keyboard.type("zeppelin")
        expect(page.locator(".hits")).to_be_visible()
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Enter")

        expect(page.locator("#m3602")).to_be_focused()
        match = "[...CSS.highlights.get('match')][0]"
        assert page.evaluate(f"{match}.toString()") == "zeppelin"
        assert 0 < page.evaluate(f"{match}.getBoundingClientRect().top") < 720
        assert page.locator(".message").count() <= 60

        page.get_by_role("link", name="Earlier messages").press("Enter")
        expect(page.locator("#m3540")).to_be_attached()
        page.keyboard.press("End")
        expect(page.locator("#m3700")).to_be_attached()
        ids = page.locator("#messages [id]").evaluate_all("all => all.map(e => +e.id.slice(1))")
        assert ids == list(range(ids[0], ids[-1] + 1))
