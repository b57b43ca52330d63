"""Fills the templates, in the visitor's language and theme."""

import re
from functools import cache, partial
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from urllib.parse import quote, urlencode

import polib
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.requests import Request

from crystal_mcp import __version__
from crystal_mcp.interfaces.assets import folder
from crystal_mcp.interfaces.dashboard.pages import markup
from crystal_mcp.interfaces.dashboard.pages.dates import DATE_STYLES
from crystal_mcp.interfaces.dashboard.pages.translating import Translator
from crystal_mcp.models.notes import FIELDS, KINDS, kind_of
from crystal_mcp.search.query import LONGEST_PHRASE
from crystal_mcp.sources import all_sources

LANGUAGES = {"en": "English", "zh-Hans": "简体中文"}
"""The first is the templates' own. Each of the others has a catalogue in `web/locale`."""
THEMES = ("system", "light", "dark")
COOKIE_PREFIX = "crystal-"
"""Cookies are shared by every port of a host, and so with the user's own servers."""


def render(request: Request, template: str, **values: object) -> str:
    def here(**changes: object) -> str:
        """This view's query string, with some parameters changed or dropped."""
        merged = {**request.query_params, **changes}
        return "?" + urlencode({name: value for name, value in merged.items() if value})

    theme = request.cookies.get(f"{COOKIE_PREFIX}theme")
    page = _environment(_language(request)).get_template(template)
    return page.render(values, here=here, theme=theme if theme in THEMES else THEMES[0])


def _language(request: Request) -> str:
    """The one chosen on a page, else the browser's first that we have."""
    wanted = [
        request.cookies.get(f"{COOKIE_PREFIX}language", ""),
        *request.headers.get("accept-language", "").split(","),
    ]
    known = (code for tag in wanted for code in LANGUAGES if tag.strip()[:2].lower() == code[:2])
    return next(known, "en")


@cache
def _environment(language: str) -> Environment:
    web, dates = folder("web"), DATE_STYLES[language]
    environment = Environment(
        loader=FileSystemLoader([web / "templates", web / "static"]),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    catalogue = _catalogue(language)
    environment.install_gettext_translations(catalogue, newstyle=True)  # type: ignore[attr-defined]
    environment.globals.update(
        language=language,
        languages=LANGUAGES,
        version=__version__,
        source_names={source.name: source.display_name for source in all_sources()},
        conversation_url=conversation_url,
        project_url=project_url,
        field_labels=partial(_field_labels, catalogue),
        kind_labels={name: catalogue.gettext(kind.label) for name, kind in KINDS.items()},
        kind_of=kind_of,
    )
    environment.filters.update(
        markdown=markup.markdown,
        code=markup.code,
        diff=markup.diff,
        diff_lines=markup.diff_lines,
        with_field_names=markup.with_field_names,
        with_marks=markup.with_marks,
        gist=markup.gist,
        marked=markup.marked,
        ticked=markup.ticked,
        translated=_translator(language),
        number="{:,}".format,
        ago=dates.ago,
        moment=dates.moment,
        clock=dates.clock,
        day=dates.day,
        month=dates.month,
    )
    environment.tests.update(day=re.compile(r"\d{4}-\d\d-\d\d").fullmatch)
    return environment


def conversation_url(id: str, at: int | None = None, query: str = "") -> str:
    """With `at`, the address of one message, in which the words of `query` are marked."""
    path = f"/conversations/{quote(id, safe=':')}"
    if at is None:
        return path
    fields = {"at": at, "q": query[:LONGEST_PHRASE]} if query else {"at": at}
    return f"{path}?{urlencode(fields)}#m{at}"


def project_url(name: str) -> str:
    return f"/projects/{quote(name, safe='@')}"


def _field_labels(catalogue: NullTranslations, *shapes: str, prose: bool) -> dict[str, str]:
    """The sections of a note's body. Its title and tags stand elsewhere on a page."""
    return {
        name: catalogue.gettext(about.label)
        for name, about in FIELDS.items()
        if about.shape in shapes and about.prose == prose and name not in ("title", "tags")
    }


def _catalogue(language: str) -> NullTranslations:
    """Compiled in memory, so that there is no build step and no stale binary."""
    if language == "en":
        return NullTranslations()
    return GNUTranslations(BytesIO(_po_file(language, "messages").to_binary()))


def _translator(language: str) -> Translator:
    entries = [] if language == "en" else _po_file(language, "core").translated_entries()
    return Translator({entry.msgid: entry.msgstr for entry in entries})


def _po_file(language: str, domain: str) -> polib.POFile:
    source = folder("web") / f"locale/{language.replace('-', '_')}/LC_MESSAGES/{domain}.po"
    return polib.pofile(str(source), encoding="utf-8")
