"""Find secrets with one pass for every rule's keywords, then regexes near the hits only."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

from ahocorasick_rs import BytesAhoCorasick, Implementation

from crystal_mcp.redact.own_rules import OWN_RULES
from crystal_mcp.redact.rule import Rule, vendored_rules

# A window never ends inside a token, up to a size that no HTTP server would accept.
TOKEN_AND_DELIMITER = re.compile(rb"[\w+/=.,%\\-]{0,16384}.{0,4}", re.DOTALL)
# Providers lengthen their tokens, and a rule of fixed length would leave the tail behind.
TOKEN_TAIL = re.compile(rb"(?:[\w-]{0,256}[A-Za-z0-9])?")


class Secret(NamedTuple):
    start: int
    end: int
    rule_id: str


class Scanner:
    """Where rules find the same secret, the earlier rule names it."""

    def __init__(self, rules: list[Rule]) -> None:
        rules_by_keyword = defaultdict(list)
        for number, rule in enumerate(rules):
            for keyword in rule.keywords:
                rules_by_keyword[keyword.encode()].append((number, rule.reach))
        self.rules = rules
        self.rules_by_hit = list(rules_by_keyword.values())
        self.keywords = BytesAhoCorasick(rules_by_keyword, implementation=Implementation.DFA)

    def scan(self, data: bytes) -> list[Secret]:
        hits = self.keywords.find_matches_as_indexes(data.lower(), overlapping=True)
        if not hits:
            return []
        secrets = [
            Secret(start, _skip(TOKEN_TAIL, data, end), self.rules[number].id)
            for number, windows in sorted(self._windows(data, hits).items())
            for window in windows
            for start, end in self.rules[number].find(data, *window)
        ]
        return _merge_overlapping(secrets)

    def _windows(self, data: bytes, hits: list[tuple[int, int, int]]) -> dict[int, list[list[int]]]:
        """Map rule numbers to the stretches to search, merged so that a rule reads a byte once."""
        windows_by_rule: dict[int, list[list[int]]] = defaultdict(list)
        for keyword, _, position in hits:
            for number, reach in self.rules_by_hit[keyword]:
                windows = windows_by_rule[number]
                if not windows or position - reach > windows[-1][1]:
                    windows.append([position - reach, 0])
                if position + reach > windows[-1][1]:
                    windows[-1][1] = _skip(TOKEN_AND_DELIMITER, data, position + reach)
        return windows_by_rule


def find_secrets(data: bytes) -> list[Secret]:
    """Return the secrets in UTF-8 text, in order and without overlaps."""
    return _scanner().scan(data)


@cache
def _scanner() -> Scanner:
    return Scanner([*vendored_rules(), *OWN_RULES])


def _skip(pattern: re.Pattern[bytes], data: bytes, position: int) -> int:
    match = pattern.match(data, position)
    return match.end() if match else position


def _merge_overlapping(secrets: list[Secret]) -> list[Secret]:
    merged: list[Secret] = []
    for secret in sorted(secrets, key=lambda secret: secret.start):
        if not merged or secret.start >= merged[-1].end:
            merged.append(secret)
        elif secret.end > merged[-1].end:
            merged[-1] = merged[-1]._replace(end=secret.end)
    return merged
