"""Convert a Betterleaks config to rules.json: `python -m crystal_mcp.redact.update CONFIG`."""

import json
import re
import sys
import tomllib
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from crystal_mcp.redact.own_rules import TOKEN_START
from crystal_mcp.redact.rule import VENDORED_RULES, RedactionRule, compiled

# These match more than the secret or need the full filter language; own_rules.py covers them.
REPLACED = re.compile(
    r"generic-.*|curl-.*|private-key|gcp-(service-account|application-default-credentials)"
    r"|(mongodb|azure-servicebus)-connection-string|aws-amazon-bedrock-api-key-short-lived"
)
PUBLIC = re.compile(r".*-(client-id|pub-key|pub-api-key|public-key)|posthog-project-api-key")
# Upstream reports these only as part of another finding, but each is a secret.
SECRET_COMPONENTS = {
    "alibaba-access-key-id",
    "alibaba-sts-security-token",
    "exoscale-api-secret",
    "ovh-consumer-key",
    "polymarket-api-secret",
    "polymarket-passphrase",
}
# Their prefixes are short enough to turn up by chance after a `/` or `+` in base64.
SHORT_PREFIXES = {
    "brave-search-api-key",
    "exoscale-api-key",
    "facebook-page-access-token",
    "square-access-token",
}
HEX = "0123456789abcdef"
BASE64_ENDS = ("a==", "g==", "q==", "w==")
OVERRIDES: dict[str, dict[str, Any]] = {
    # Their groups are not the secret.
    "jwt-base64": {"group": 0},
    "microsoft-teams-webhook": {"group": 0},
    # Upstream's `test_` is more common in code than all other keywords together.
    "lob-api-key": {"keywords": ("lob_", "lob-", "lobapi", "lobkey")},
    # Upstream's `cursor`, `checkout` and `storage` are everyday words. The secrets' own starts,
    # and the ways that 64 bytes can end in base64, are not.
    "cursor-api-key": {"keywords": tuple(f"key_{digit}" for digit in HEX)},
    "checkout-secret-key": {"keywords": tuple(f"sk_{digit}" for digit in HEX)},
    "azure-storage-account-key": {
        "keywords": ("accountkey", "accesskey", "access_key", "access-key", *BASE64_ENDS)
    },
    # Upstream waits for the provider's name, which a pasted token comes without.
    "twilio-api-key": {"keywords": tuple(map("".join, product(["sk"], HEX, HEX)))},
}

UPSTREAM_TOKEN_END = r"""(?:\\?['"\x60]|[\s;]|\\[nr]|$)"""
# Upstream's floors reject real keys: 3.5 bits is too much for a fifth of 32-digit hex values.
ENTROPY_MARGIN = 0.5
MAX_ENTROPY_FLOOR = 3.0

STRING = r'`[^`]*`|"(?:[^"\\]|\\.)*"'
ENTROPY = re.compile(r'entropy\(finding\["secret"\]\) <=? ([\d.]+)')
MATCHES_ANY = re.compile(rf'(!?)matchesAny\(finding\["secret"\], \[((?:{STRING}|[\s,])*)\]\)')


def is_wanted(upstream: dict[str, Any]) -> bool:
    if upstream.get("skipReport"):
        return upstream["id"] in SECRET_COMPONENTS
    needs_file_name = "path" in upstream
    return not (
        needs_file_name or REPLACED.fullmatch(upstream["id"]) or PUBLIC.fullmatch(upstream["id"])
    )


def convert(upstream: dict[str, Any]) -> RedactionRule:
    """Filter terms of other shapes are dropped, which can only redact more."""
    expression = upstream.get("filter", "")
    floor = max(map(float, ENTROPY.findall(expression)), default=ENTROPY_MARGIN)
    lists = [(negated, _strings(body)) for negated, body in MATCHES_ANY.findall(expression)]
    rule = RedactionRule(
        id=upstream["id"],
        regex=_fit_to_chat(upstream["regex"], upstream["id"] in SHORT_PREFIXES),
        keywords=tuple(keyword.lower() for keyword in upstream["keywords"]),
        group=upstream.get("valueGroup"),
        min_entropy=round(min(floor - ENTROPY_MARGIN, MAX_ENTROPY_FLOOR), 2),
        allow_words="tokenRatio" in expression,
        allow=tuple(
            _hide_sample_key(pattern)
            for negated, patterns in lists
            for pattern in patterns
            if not negated
        ),
        require=tuple("|".join(patterns) for negated, patterns in lists if negated),
    )
    return msgspec.structs.replace(rule, **OVERRIDES.get(rule.id, {}))


def _fit_to_chat(regex: str, short_prefix: bool) -> str:
    """Let a token end at any punctuation, and start after an escape sequence."""
    regex = regex.replace(UPSTREAM_TOKEN_END, r"(?:\W|$)")
    # A JWT that may contain backslashes swallows the `\n` and the word after it in JSON.
    regex = regex.replace(r"\/\\_-]", r"\/_-]")
    flags, boundary, token = regex.partition(r"\b")
    if not boundary or flags not in ("", "(?i)"):
        return regex
    if not compiled(regex).groups:
        token = f"({token})"
    start = r"(?:(?m:^)[+-]?|[^\w+/-]|\\[nrt]|\[[0-9;]*m)" if short_prefix else TOKEN_START
    return flags + start + token if token.startswith("(") else regex


def _hide_sample_key(pattern: str) -> str:
    """Keep Google's sample keys from tripping the scanners that read this repository."""
    return pattern.replace("AIza", "AIz[a]")


def _strings(body: str) -> list[str]:
    return [s[1:-1] if s.startswith("`") else json.loads(s) for s in re.findall(STRING, body)]


def main(config: Path) -> None:
    upstream_rules = tomllib.loads(config.read_text(encoding="utf-8"))["rules"]
    lines = [msgspec.json.encode(convert(rule)) for rule in upstream_rules if is_wanted(rule)]
    VENDORED_RULES.write_bytes(b"[\n" + b",\n".join(lines) + b"\n]\n")
    print(f"Wrote {len(lines)} of {len(upstream_rules)} rules to {VENDORED_RULES}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
