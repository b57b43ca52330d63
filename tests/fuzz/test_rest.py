"""Requests made from the OpenAPI description, valid or not, get the answers that it describes."""

import socket
from contextlib import ExitStack

import pytest
from anyio.from_thread import start_blocking_portal
from hypothesis import strategies as st

from crystal_mcp.api import Crystal
from crystal_mcp.config import PREFIX, VARIABLES, Config
from crystal_mcp.interfaces.rest import openapi
from crystal_mcp.interfaces.rest.routes import ROUTES
from tests.fuzz.caps import HUNG_SECONDS
from tests.fuzz.formats import ID, Words, claude_code
from tests.helpers.served import served
from tests.helpers.summarizing import create

PLACES = ("path", "folder", "project", "project_dir", "cwd")


@pytest.fixture(scope="module")
def described():
    import schemathesis  # takes a second, which other tests should not wait for

    # Requests with no token would all end at the guard, which has its own tests.
    return schemathesis.openapi.from_dict(openapi.description() | {"security": []})


@pytest.fixture
def confined(home, model, monkeypatch):
    """Variables win over whatever a request saves, so no setting can lead out of the test."""
    monkeypatch.chdir(home)
    embedder = {"PROVIDER": "custom", "BASE_URL": model.url, "MODEL": "m"}
    for name, value in embedder.items():
        monkeypatch.setenv(f"{PREFIX}EMBEDDING_{name}", value)
    for key, name in VARIABLES.items():
        if key.startswith("sourceFolders"):
            monkeypatch.setenv(PREFIX + name, str(home / ".claude/projects"))
    monkeypatch.setenv(PREFIX + "ENABLED_SOURCES", "claude-code")
    hosts, resolve = set(), socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        hosts.add(host)
        assert host in ("127.0.0.1", b"127.0.0.1")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    yield
    assert hosts <= {"127.0.0.1", b"127.0.0.1"}


@pytest.fixture
def server(confined, home):
    claude_code(home, Words())
    with start_blocking_portal() as portal, ExitStack() as stack:
        crystal = stack.enter_context(portal.wrap_async_context_manager(Crystal(Config())))
        portal.call(crystal.import_conversations)
        notes = [portal.call(create, crystal, title) for title in ("Kiln", "Relay")]
        portal.call(crystal.notes.link, *notes, "EXTENDS")
        http, _ = stack.enter_context(portal.wrap_async_context_manager(served(crystal)))
        yield {
            "base_url": str(http.base_url),
            "headers": {"authorization": http.headers["authorization"]},
        }


def within(home, value, is_place=False):
    """`value` with each path in it moved below `home`."""
    match value:
        case str() if is_place:
            return f"{home}/{value.replace('..', '')}"
        case list():
            return [within(home, item, is_place) for item in value]
        case dict():
            return {
                key: within(home, item, is_place or key in PLACES) for key, item in value.items()
            }
    return value


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.method} {route.path}")
def test_every_answer_is_as_described(fuzz, described, server, home, route):
    from schemathesis import GenerationMode
    from schemathesis.specs.openapi import checks

    def check(drawn):
        case, is_known = drawn
        case.body, case.query = within(home, case.body), within(home, case.query)
        if is_known and route.path_names:
            case.path_parameters = {"id": ID if "conversation" in route.path else 2}
        answer = case.call(**server, timeout=HUNG_SECONDS)
        assert answer.status_code in (200, 400, 404), answer.text
        conformance = [checks.content_type_conformance, checks.response_schema_conformance]
        case.validate_response(answer, conformance)

    operation = described[f"/api{route.path}"][route.method]
    takes_input = route.signature.parameters
    cases = st.one_of(
        map(operation.as_strategy, GenerationMode if takes_input else [GenerationMode.POSITIVE])
    )
    counts = (5, 200) if takes_input else (1, 1)
    fuzz("REST requests", st.tuples(cases, st.booleans()), check, counts)
