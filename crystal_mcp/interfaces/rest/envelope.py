"""The JSON that wraps every answer of the REST API."""

from collections.abc import Mapping

from msgspec import json
from starlette.responses import Response


def success(fields: Mapping[str, object]) -> Response:
    return Response(json.encode({"success": True, **fields}), media_type="application/json")


def failure(status: int, error: str, headers: Mapping[str, str] | None = None) -> Response:
    body = json.encode({"success": False, "error": error})
    return Response(body, status, headers, "application/json")
