"""The graph of notes."""

from msgspec import json
from starlette.responses import Response

from crystal_mcp.interfaces.dashboard.pages.visit import Visit


async def show(visit: Visit) -> Response:
    overview = visit.crystal.overview
    network = await overview.network(
        visit.filters("project"),
        visit.fields.getlist("type"),
        visit.number("confidence") / 100,
        visit.text("q"),
    )
    return await visit.show(
        "graph.html",
        network=network,
        drawing=json.encode(network).decode(),
        projects=await overview.projects(),
    )


async def discover(visit: Visit) -> Response:
    return visit.done("queued", (await visit.crystal.summaries.request_relations()).queued, to="/")
