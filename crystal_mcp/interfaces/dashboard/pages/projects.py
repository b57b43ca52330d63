"""Projects: the list, a home for each, their rules, and how they are named, joined and shared."""

from starlette.responses import Response

from crystal_mcp.errors import InvalidInput
from crystal_mcp.interfaces.dashboard.pages.rendering import project_url
from crystal_mcp.interfaces.dashboard.pages.visit import Visit
from crystal_mcp.models.projects import ProjectSummary
from crystal_mcp.models.sync import Audience, Choice
from crystal_mcp.store.filters import Filters

RECENT_WORK = 6
WORK_READ_FOR_COMMITS = 20
RECENT_COMMITS = 8
SHARINGS: dict[str, tuple[Audience, bool]] = {
    "private": ("private", False),
    "conversations": ("private", True),
    "team": ("team", False),
}
"""Who gets the project, and whether its conversations go too."""


async def listing(visit: Visit) -> Response:
    crystal = visit.crystal
    return await visit.show(
        "projects.html",
        projects=await crystal.projects.all(),
        suggestions=await crystal.projects.suggestions(),
        rules=await crystal.rules.standing(),
    )


async def show(visit: Visit) -> Response:
    crystal = visit.crystal
    projects = await crystal.projects.all()
    project = await _meant(visit, projects)
    filters = Filters(keys=tuple(key.key for key in project.keys))
    history = (await crystal.work.history(filters, limit=WORK_READ_FOR_COMMITS)).items
    commits = {
        commit.hash: (commit, work) for work in history for commit in reversed(work.digest.commits)
    }
    suggestions = await crystal.projects.suggestions()
    return await visit.show(
        "project.html",
        project=project,
        others=[other for other in projects if other.id != project.id],
        suggestions=[each for each in suggestions if project.id in (each.project_id, each.into_id)],
        branches=await crystal.projects.branches(project.id),
        rules=await crystal.rules.standing(project.id),
        lessons=await crystal.notes.learned(filters),
        history=history[:RECENT_WORK],
        commits=list(commits.values())[:RECENT_COMMITS],
        sync=await crystal.sync.status(),
    )


async def rename(visit: Visit) -> Response:
    renamed = await visit.crystal.projects.rename(visit.text("project"), visit.text("name"))
    return visit.done("saved", to=project_url(renamed.name))


async def merge(visit: Visit) -> Response:
    chosen = visit.fields.getlist("project")
    if not chosen:
        raise InvalidInput("Tick the projects to merge.")
    merged = await visit.crystal.projects.merge(chosen, visit.text("into"))
    return visit.done("merged", to=project_url(merged.name))


async def split(visit: Visit) -> Response:
    await visit.crystal.projects.split([visit.text("key")])
    return visit.done("saved", to="/projects")


async def exclude(visit: Visit) -> Response:
    """Settings is where the exclusion is lifted, and where what is stored can be forgotten."""
    await visit.crystal.projects.exclude(visit.text("project"))
    return visit.done("excluded", to="/settings#exclusions")


async def ask_about_sharing(visit: Visit) -> Response:
    """Lists what would leave this machine, before any of it does."""
    crystal = visit.crystal
    return await visit.show(
        "project_share.html",
        project=await crystal.projects.get(visit.text("project")),
        outgoing=await crystal.sync.would_send(await _choices(visit)),
    )


async def share(visit: Visit) -> Response:
    chosen = await _choices(visit)
    await visit.crystal.sync.share(chosen)
    return visit.done("saved", to=project_url(chosen[0].name))


async def unshare(visit: Visit) -> Response:
    await visit.crystal.sync.unshare(visit.text("project"))
    return visit.done("unshared")


async def proposals(visit: Visit) -> Response:
    """Apart from the project's page, since finding them takes about a second."""
    dismissed = bool(visit.text("dismissed"))
    book = await visit.crystal.rules.review(_project_or_all(visit), dismissed=dismissed)
    return await visit.show("proposals.html", proposals=book.proposals, dismissed=dismissed)


async def accept(visit: Visit) -> Response:
    await visit.crystal.rules.accept(visit.text("id"), _project_or_all(visit), visit.text("text"))
    return visit.done("saved")


async def dismiss(visit: Visit) -> Response:
    await visit.crystal.rules.dismiss(visit.text("id"), _project_or_all(visit))
    return Response()


async def add_rule(visit: Visit) -> Response:
    await visit.crystal.rules.add(visit.text("text"), _project_or_all(visit))
    return visit.done("saved")


async def remove_rule(visit: Visit) -> Response:
    await visit.crystal.rules.remove(visit.number("id"))
    return visit.done("retired")


async def _meant(visit: Visit, projects: list[ProjectSummary]) -> ProjectSummary:
    """The label first, since one with a slash would pass for a folder."""
    typed = visit.text("project")
    labelled = next((project for project in projects if project.name == typed), None)
    return labelled or await visit.crystal.projects.get(typed)


async def _choices(visit: Visit) -> list[Choice]:
    if visit.text("with") not in SHARINGS:
        raise InvalidInput("Choose who to share the project with.")
    audience, conversations = SHARINGS[visit.text("with")]
    sync = visit.crystal.sync
    return await sync.choices(visit.text("project"), audience, conversations=conversations)


def _project_or_all(visit: Visit) -> str | None:
    return visit.text("project") or None
