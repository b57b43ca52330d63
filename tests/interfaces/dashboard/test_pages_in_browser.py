"""What only a browser can show. These tests share one server and one browser."""

import re

import pytest
from playwright.sync_api import expect

from crystal_mcp.config import Config
from crystal_mcp.interfaces.dashboard.access import Access
from crystal_mcp.interfaces.demo import history
from crystal_mcp.interfaces.demo.transcripts import ClaudeSession
from tests.helpers.browsing import Server, check_accessible, chromium, go, press, signed_in, submit
from tests.helpers.summarizing import NOTE, write_note

expect.set_options(timeout=30_000)

ERROR = "fatal: the zeppelin burst while docking at mast 12 (code E_MOORING)"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"))
    server.start_afresh()
    yield server
    server.stop()


@pytest.fixture(scope="module")
def browser(server, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as browser:
        yield browser


@pytest.fixture
def page(server, browser):
    server.is_used = True
    clipboard = ["clipboard-read", "clipboard-write"]
    with signed_in(browser, Config(server.data), permissions=clipboard) as page:
        yield page


@pytest.fixture
def first_run(server):
    """Name it before `page`. It costs nothing for the test that comes first."""
    if server.is_used:
        server.start_afresh()


@pytest.fixture
def long_conversation(server, page):
    """Its address. Message 3602 is a long output, with the error after many stray words."""
    id = "0a0a0a0a-0000-4000-8000-000000000000"
    if not list(server.home.rglob(f"{id}.jsonl")):
        session = ClaudeSession(server.home, id, "/home/dev/airfield")
        for turn in range(1250):
            output = "docking at the mast\n" * 2000 + ERROR if turn == 900 else "ok"
            session.user(f"Question {turn}").shell("make", output).reply(f"Answer {turn}")
        submit(page, "Import")
    return f"/conversations/{id}"


def top_of(page, selector):
    return page.locator(selector).bounding_box()["y"]


def test_a_walk_through_every_page(first_run, server, page, fake_models):
    fake_models.answer = lambda prompt, schema: (
        {"ready": True} if "ready" in schema["properties"] else write_note(prompt, schema)
    )
    expect(page.get_by_text("Nothing here yet")).to_be_visible()
    history.write(server.home)
    submit(page, "Import")
    # The watcher may have been first, and on a busy machine the message may have faded by now.
    expect(page.locator(".toast")).to_have_text(re.compile("Imported|up to date"))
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
    assert "cursor" not in Config(server.data).load().enabled_sources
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
    submit(page, "Summarize")
    expect(page.locator("#summary[hx-trigger]")).to_have_count(0)
    go(page, "Open the note")
    expect(page.locator("h1")).to_have_text(NOTE["title"])

    go(page, "Edit")
    check_accessible(page)
    page.get_by_label("Title").fill("Money is never a float")
    submit(page, "Save")
    expect(page.locator("h1")).to_have_text("Money is never a float")
    go(page, "Link a note")
    page.get_by_label("Find the other note").fill("DuplicatePreparedStatement")
    expect(page).to_have_url(re.compile("q=Duplicate"))  # the suggestions may have it already
    expect(page.locator(".row").first).to_contain_text("DuplicatePreparedStatement")
    page.get_by_label("Relation").select_option("CAUSED_BY")
    submit(page, "Link")
    expect(page.locator("#related")).to_contain_text("Caused by")
    submit(page, "Dark theme")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    expect(page.locator(".validity")).to_contain_text("Unknown")
    check_accessible(page)

    press(page, "Remove the link")
    expect(page.get_by_role("button", name="Undo")).to_be_focused()
    submit(page, "Undo")
    expect(page.locator("#related")).to_contain_text("Caused by")

    go(page, "Projects")
    check_accessible(page)
    go(page, "shop")
    expect(page.locator(".proposal textarea")).to_have_value("Never push to main")
    check_accessible(page)
    press(page, "Dismiss")
    expect(page.locator(".proposal")).to_have_count(0)
    press(page, "Show dismissed")
    page.locator(".proposal textarea").fill("Open a pull request")
    submit(page, "Accept")
    expect(page.locator("#rules .title")).to_have_text("Open a pull request")

    go(page, "Graph")
    expect(page.locator("#canvas canvas")).to_be_visible()
    expect(page.locator("#results")).to_contain_text("1 link")
    page.get_by_label("Extends").check()
    expect(page.locator("#results")).to_contain_text("Nothing matches")
    check_accessible(page)

    go(page, "Search")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("cent")
    expect(page).to_have_url(re.compile("q=cent$"))
    expect(page.locator(".hits mark").first).to_have_text("cent", ignore_case=True)
    check_accessible(page)

    go(page, "Notes")
    submit(page, "简体中文")
    expect(page.locator("h1")).to_have_text("笔记")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    check_accessible(page)


def test_the_keyboard_alone_gets_from_a_search_to_the_exact_line(page, long_conversation):
    with page.expect_event("load"):
        page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.insert_text(ERROR)
    expect(page.locator(".hits")).to_be_visible()
    page.keyboard.press("ArrowDown")
    with page.expect_event("load"):
        page.keyboard.press("Enter")

    expect(page.locator("#m3602")).to_be_focused()
    expect(page.locator("mark")).to_have_text(ERROR)
    expect(page.locator("mark")).to_be_in_viewport(ratio=1)
    assert page.locator(".message").count() <= 60

    page.get_by_role("link", name="Earlier messages").press("Enter")
    expect(page.locator("#m3540")).to_be_attached()
    page.keyboard.press("End")
    expect(page.locator("#m3700")).to_be_attached()
    ids = page.locator("#messages [id]").evaluate_all("all => all.map(e => +e.id.slice(1))")
    assert ids == list(range(ids[0], ids[-1] + 1))


def test_the_place_is_kept_by_earlier_messages_and_by_going_back(page, long_conversation):
    page.goto(f"{long_conversation}?from=3640")
    before = top_of(page, "#m3640")
    page.get_by_role("link", name="Earlier messages").click()
    expect(page.locator("#m3602")).to_be_attached()
    assert top_of(page, "#m3640") == pytest.approx(before, abs=2)

    page.locator(".step:has(#m3602) > summary").click()
    whole = page.locator("#m3602 .whole")
    whole.scroll_into_view_if_needed()
    before = top_of(page, "#m3602")
    with page.expect_event("load"):
        whole.click()
    page.go_back()

    expect(whole).to_be_in_viewport()
    assert top_of(page, "#m3602") == pytest.approx(before, abs=2)
    page.faults.clear()  # a page of plain text names no icon, and the browser's guess is a 404


@pytest.mark.parametrize("action", ["read on", "come back"])
def test_an_open_tab_is_locked_by_a_sign_out(server, page, long_conversation, action):
    page.goto(long_conversation)
    Access(server.data).revoke("browser-secret")
    if action == "read on":
        page.keyboard.press("End")
    else:
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    expect(page.locator("h1")).to_have_text("This dashboard is private")
    page.close()
    assert all("401" in fault for fault in page.faults)
    page.faults.clear()


def test_a_date_range_and_an_age_replace_each_other(page, long_conversation):
    page.goto("/conversations?project=airfield&since=1w")
    expect(page.locator("#results")).to_contain_text("Nothing matches")
    page.get_by_label("From").fill("2026-03-14")
    page.get_by_label("Until").fill("2026-03-14")
    expect(page).to_have_url(re.compile(r"airfield&since=2026-03-14&until=2026-03-14$"))
    expect(page.locator(".row")).to_have_count(1)
    expect(page.locator("[name=since] :checked")).to_have_text("These days")
    page.get_by_label("Any time").select_option("1d")
    expect(page).to_have_url(re.compile(r"airfield&since=1d$"))


def test_what_is_typed_before_the_scripts_start_is_not_lost(page, long_conversation):
    held = []
    page.route("**/htmx-*.js", lambda route: held.append(route))
    with page.expect_request("**/htmx-*.js"):
        page.goto("/search", wait_until="commit")
    page.get_by_role("searchbox").fill("zeppelin")
    held[0].continue_()
    expect(page.locator(".hits")).to_be_visible()


def test_a_form_says_what_is_saved_and_keeps_what_is_not(server, page, fake_models):
    page.goto("/settings")
    page.locator("#tokens input[type=number]").fill("1234")
    submit(page, "简体中文")
    submit(page, "English")
    expect(page.locator("#tokens input[type=number]")).to_have_value("1234")

    form = page.locator("#llm")
    form.get_by_label("Provider").select_option("ollama")
    form.get_by_label("Address").fill(fake_models.url)
    form.get_by_label("API key").fill("sk-private")
    press(form, "Save")
    expect(form).to_contain_text("A key is saved")
    expect(form.get_by_label("API key")).to_have_value("")
    press(form, "Remove the key")
    expect(form).not_to_contain_text("A key is saved")
    assert not Config(server.data).load().llm.api_key

    press(form, "Save")
    expect(form.locator(".outcome")).to_have_text("Saved.")
    page.context.route("**/settings", lambda route: None)  # a test that never ends
    press(form, "Save and test")
    expect(form.get_by_text("Working…")).to_be_visible()
    expect(form.locator(".notice")).to_have_count(0)


def test_the_progress_card_fits_a_phone(server, page, long_conversation, fake_models):
    fake_models.faults.append("hang")
    llm = {"llm.provider": "custom", "llm.baseURL": fake_models.url, "llm.model": "m"}
    post = "([to, form]) => fetch(to, {method: 'POST', body: new URLSearchParams(form)})"
    page.evaluate(post, ["/settings", llm])
    page.evaluate(post, [f"{long_conversation}/summarize", {}])
    page.set_viewport_size({"width": 390, "height": 700})
    page.goto("/")

    expect(page.locator("#queue").get_by_role("button")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    submit(page, "Cancel")


def test_a_new_note_keeps_each_of_its_items_when_the_theme_changes(page):
    page.goto("/notes/new")
    page.get_by_label("Title").fill("Mooring")
    page.get_by_text("Cause, resolution").click()
    pitfalls = page.get_by_role("textbox", name="Pitfalls")
    for number, item in enumerate(["Wind\nat the mast", "Static"]):
        pitfalls.nth(number).fill(item)
    check_accessible(page)

    submit(page, "Dark theme")

    expect(pitfalls.nth(1)).to_be_visible()
    submit(page, "Save")
    expect(page.locator(".prose li")).to_have_text(["Wind at the mast", "Static"])


def test_the_graph_labels_both_ends_of_a_link(page):
    page.add_init_script(
        """const {fillText, clearRect} = CanvasRenderingContext2D.prototype;
        Object.assign(CanvasRenderingContext2D.prototype, {
            clearRect(...area) { this.canvas.labels = []; clearRect.apply(this, area); },
            fillText(...label) { this.canvas.labels.push(label[0]); fillText.apply(this, label); },
        });"""
    )
    for title in "The airship drifts from its mast", "The airship has one weak anchor":
        page.goto("/notes/new")
        page.get_by_label("Title").fill(title)
        submit(page, "Save")
    go(page, "Link a note")
    submit(page, "Link")
    page.set_viewport_size({"width": 390, "height": 700})

    page.goto("/graph?q=anchor")

    expect(page.locator(".found")).to_contain_text("weak anchor")
    expect(page.locator("#canvas canvas")).to_have_js_property("labels.length", 2)


def test_a_draft_outlasts_back_but_not_cancel_or_saving(page):
    page.goto("/notes/new")
    title = page.get_by_label("Title")
    title.fill("Ballast")
    go(page, "Conversations")
    page.go_back()
    expect(title).to_have_value("Ballast")

    go(page, "Cancel")
    go(page, "New note")
    expect(title).to_have_value("")

    title.fill("Valves")
    submit(page, "Save")
    expect(page.locator(".validity")).to_contain_text("Unknown")
    page.go_back()
    expect(title).to_have_value("")
