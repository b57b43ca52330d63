"""What a signed-in browser sends to the dashboard, and to another program on the same host."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from crystal_mcp.config import Config
from crystal_mcp.interfaces.dashboard.access import Access
from tests.helpers.browsing import dashboard

POST_A_FORM = """(action) => {
    const form = Object.assign(document.createElement("form"), {action, method: "post"});
    form.innerHTML = '<input name="llm.model" value="planted">';
    document.body.append(form);
    form.submit();
}"""


@pytest.fixture
def neighbour():
    """The address of another local server, and the headers of each request that it got."""
    heard = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            heard.append(str(self.headers))
            self.send_response(200)
            self.send_header("content-type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>Neighbour</h1>")

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", heard
        server.shutdown()


def test_a_browser_stays_signed_in_and_tells_no_other_port(neighbour, monkeypatch):
    monkeypatch.setenv("CRYSTAL_EMBEDDING_PROVIDER", "none")
    elsewhere, heard = neighbour
    with dashboard() as page:
        own = page.url
        assert own.startswith("http://127.0.0.1:")
        key = page.evaluate("caches.match('/key').then((saved) => saved.text())")
        assert Access(Config().folder).accepts_browser_key(key, int(own[:-1].rpartition(":")[2]))

        tab = page.context.new_page()
        tab.goto(f"{own}notes")
        expect(tab.locator("h1")).to_have_text("Notes")
        with tab.expect_response(lambda answer: answer.status == 401):
            page.context.new_cdp_session(tab).send("Page.reload", {"ignoreCache": True})
        expect(tab.get_by_role("navigation", name="Pages")).to_be_visible()

        tab.goto(elsewhere)
        assert heard and key not in "".join(heard)
        assert page.context.cookies() == []
        assert tab.evaluate("caches.keys()") == []

        tab.evaluate(POST_A_FORM, f"{own}settings")
        expect(tab.locator("body")).to_contain_text("other sites are refused")
        assert Config().load().llm.model != "planted"

        tab.goto(elsewhere)
        tab.evaluate("(to) => location.assign(to)", f"{own}api/status")
        expect(tab.locator("body")).to_contain_text("crystal token")
