"""What went wrong with a model, as an error that names the cause and the next step."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from crystal_mcp.config import Embedding
from crystal_mcp.errors import ModelError
from crystal_mcp.llm.providers import PROVIDERS, Service, api_url, model_name, section

QUOTED_CHARS = 300

# Statuses do not tell these apart: Google answers a bad key with 400, and a chat model that is
# asked to embed gets 403 from OpenAI, 404 from Google and 400 from Azure.
BAD_KEY = re.compile(r"API_KEY_INVALID|API key not valid|not logged in", re.I)
# These come as 400 or 429, though no correction or pause helps.
NO_CREDIT = re.compile(
    r"insufficient_quota|credit balance is too low|credit_balance_exhausted"
    r"|spend_limit_(reached|exceeded)|organization_usage_limit_exceeded|specified API usage limits",
    re.I,
)
FILTERED = re.compile(r"content_filter|content management policy")
CANNOT_EMBED = re.compile(
    r"(not support(ed for)?|not allowed to generate) embed|embeddings operation does not work", re.I
)
TOO_LONG = re.compile(
    r"context[ _](length|size|window)|prompt is too long|exceeds the maximum number of tokens", re.I
)


class PromptTooLong(ModelError):
    """The model could not read the whole prompt."""


def failure(
    service: Service, what: str, advice: str, *, said: str = "", passing: bool = False
) -> ModelError:
    """`said` is outside text, so it is the only part that could hold the key."""
    if service.api_key:
        # Some services echo a key with its middle starred out.
        for part in (service.api_key, json.dumps(service.api_key)[1:-1]):
            said = said.replace(part, "[key]")
        said = re.sub(r"[\w-]{1,40}\*{3,}[\w-]*", "[key]", said)
    said = "".join(filter(str.isprintable, " ".join(said.split())))[:QUOTED_CHARS]
    name = PROVIDERS[service.provider].display_name
    advice = advice.format(section=section(service), model=model_name(service))
    return ModelError(f"{name} {what}{f' ({said})' if said else ''}. {advice}", passing=passing)


def refused(service: Service, status: int, body: str, headers: Mapping[str, str]) -> ModelError:
    """For an HTTP error. The status is 0 when a coding client does not give it."""
    provider, model = PROVIDERS[service.provider], model_name(service)
    is_command = provider.protocol == "command"
    said = f"HTTP {status}: {_message(body)}" if status else _message(body)
    passing = False
    if 300 <= status < 400:
        what = "redirected the request, and a key is never sent on"
        advice = "Set {section}.baseURL to the final address."
    elif isinstance(service, Embedding) and CANNOT_EMBED.search(body):
        return cannot_embed(service, said)
    elif status in (401, 403) or BAD_KEY.search(body):
        what = "is not signed in" if is_command else "refused the key"
        advice = f"Run `{provider.name}` and sign in." if is_command else "Check {section}.apiKey."
    elif status == 402 or NO_CREDIT.search(body):
        what, advice = (
            "has no credit left on this account",
            "Add credit or raise its spending limit, then retry.",
        )
    elif status == 400 and FILTERED.search(body):
        return declined(service, said)
    elif status == 404:
        what, advice = f"does not have the model {model}".strip(), provider.missing_model_advice
    elif status == 429:
        what, advice, passing = "reached its rate limit", "Try again later.", True
    elif not isinstance(service, Embedding) and (status == 413 or TOO_LONG.search(body)):
        return too_long(service, said)
    elif status in (0, 408, 409) or status >= 500:
        what, advice, passing = "failed", "Try again later.", True
    else:
        what, advice = "rejected the request", "Check {section}.model and {section}.baseURL."
    error = failure(service, what, advice, said=said, passing=passing)
    error.wait = _wait(headers.get("retry-after", ""), body)
    return error


def cannot_embed(service: Embedding, said: str) -> ModelError:
    what = f"cannot make embeddings with {model_name(service)}, which is a chat model or missing"
    return failure(service, what, "Set embedding.model to an embedding model.", said=said)


def declined(service: Service, said: str = "") -> ModelError:
    return failure(service, "declined this text", "Choose another {section}.model.", said=said)


def unreachable(service: Service, reason: str) -> ModelError:
    what = f"cannot be reached at {api_url(service)}"
    advice = "Check that it is running, and check {section}.baseURL."
    return failure(service, what, advice, said=reason, passing=True)


def timed_out(service: Service, seconds: float) -> ModelError:
    is_fixed = isinstance(service, Embedding)
    advice = "Try again later." if is_fixed else "Try again, or raise llm.timeoutSeconds."
    return failure(service, f"did not answer within {seconds:g} s", advice, passing=True)


def garbled(service: Service, said: str = "") -> ModelError:
    advice = "Try again, and check {section}.baseURL if it goes on."
    return failure(service, "sent a reply that cannot be read", advice, said=said, passing=True)


def cut_short(service: Service, said: str) -> ModelError:
    advice = "Try again, and choose another {section}.model if it goes on."
    return failure(service, "sent a reply that was cut short", advice, said=said, passing=True)


def too_long(service: Service, said: str) -> PromptTooLong:
    advice = "The next try sends less. Lower llm.maxInputChars if it goes on."
    error = failure(service, "could not fit the prompt in the model's window", advice, said=said)
    return PromptTooLong(str(error), passing=True)


def _message(body: str) -> str:
    try:
        value = json.loads(body)
    except (ValueError, RecursionError):
        return body
    for key in ("error", "message"):
        if isinstance(value, dict):
            value = value.get(key, value)
    return value if isinstance(value, str) else body


def _wait(retry_after: str, body: str) -> float | None:
    if date := parsedate_tz(retry_after):
        return max(0, mktime_tz(date) - time.time())
    # Google gives the delay in the body.
    delay = re.search(r'"retryDelay":\s*"([\d.]+)s"', body)
    try:
        seconds = float(retry_after or (delay[1] if delay else ""))
    except ValueError:
        return None
    return max(0, seconds) if math.isfinite(seconds) else None
