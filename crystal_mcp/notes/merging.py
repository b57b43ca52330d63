"""Merges two versions of a note field by field, given the version that both started from.

Sync uses it for changes made on two machines, and an edit for changes made while its form or
editor was open. The result does not depend on which side is which, so machines agree on it.
"""

from dataclasses import dataclass
from typing import Any

from msgspec import json

from crystal_mcp.models.notes import FIELDS
from crystal_mcp.notes.content import CONFLICTS, Stored


@dataclass(frozen=True)
class Version:
    values: Stored
    edited: frozenset[str]
    """The fields that a person has changed."""
    at: int
    """When the knowledge was learnt. Of two derived versions, the later is the better."""


def merge(base: Stored, ours: Version, theirs: Version) -> Stored:
    """`base` is empty if they have no past in common, as when two machines made one fix card."""
    merged = ours.values | theirs.values
    conflicts: dict[str, list[Any]] = {}
    for name in sorted(merged.keys() - {CONFLICTS}):
        is_disputed = any(_rivals(side, name) for side in (base, ours.values, theirs.values))
        merge_values = _merge_disputed if is_disputed else merge_field
        merged[name], *conflicts[name] = merge_values(name, base, ours, theirs)
    return with_conflicts(merged, conflicts)


def merge_field(name: str, base: Stored, ours: Version, theirs: Version) -> list[Any]:
    """The field's value. In a true conflict, both values: the longer first."""
    if name not in ours.values or name not in theirs.values:  # one side does not know the field
        return [(ours.values | theirs.values)[name]]
    mine, other = ours.values[name], theirs.values[name]
    if mine == other:
        return [mine]
    people = [side for side in (ours, theirs) if name in side.edited]
    shape = FIELDS[name].shape if name in FIELDS else "text"
    if name == "evidence":
        return [_merge_items(base.get(name, []), mine, other)]
    if not people and ours.at != theirs.at:  # half of one fix and half of another would be neither
        return [mine if ours.at > theirs.at else other]
    if shape == "set" and (name in base or len(people) != 1):
        return [_merge_items(base.get(name, []), mine, other)]
    if len(people) == 1:
        return [people[0].values[name]]
    changed = [
        side for side in (ours, theirs) if name not in base or side.values[name] != base[name]
    ]
    if len(changed) == 1:
        return [changed[0].values[name]]
    if people and shape == "list" and not _reword_one_item(base.get(name, []), mine, other):
        return [_merge_items(base.get(name, []), mine, other)]
    both = _longest_first([mine, other])
    return both if people else both[:1]


def with_conflicts(values: Stored, conflicts: dict[str, list[Any]]) -> Stored:
    """`values` with these rivals, less any that repeats another or the field's own value."""
    kept = {}
    for name, rivals in sorted(conflicts.items()):
        distinct = {json.encode(value): value for value in rivals if value != values.get(name)}
        if distinct:
            kept[name] = _longest_first(list(distinct.values()))
    rest = {name: value for name, value in values.items() if name != CONFLICTS}
    return rest | {CONFLICTS: kept} if kept else rest


def _rivals(values: Stored, name: str) -> list[Any]:
    return list(values.get(CONFLICTS, {}).get(name, []))


def _merge_disputed(name: str, base: Stored, ours: Version, theirs: Version) -> list[Any]:
    """A field that is in conflict on some side keeps each value that nobody has overruled."""

    def candidates(values: Stored) -> list[Any]:
        return [values[name], *_rivals(values, name)] if name in values else []

    sides = [
        candidates(side.values if name in side.edited or _rivals(side.values, name) else base)
        for side in (ours, theirs)
    ]
    in_use = [side.values[name] for side in (ours, theirs) if name in side.values]
    # Nothing is left if two people settled it differently, and then the conflict stands.
    standing = _longest_first(_merge_items(candidates(base), *sides) or in_use)
    return sorted(standing, key=lambda value: (value not in in_use, value == base.get(name)))


def _merge_items(base: list[Any], mine: list[Any], other: list[Any]) -> list[Any]:
    """With what either side added, and without what either side removed."""
    if base in (mine, other):
        return other if mine == base else mine
    first, second = _longest_first([mine, other])
    kept = [item for item in first if item in second or item not in base]
    return kept + [item for item in second if item not in first and item not in base]


def _reword_one_item(base: list[Any], mine: list[Any], other: list[Any]) -> bool:
    """Whether both sides took out the same item, and each put in something of its own."""
    return (
        any(item not in mine and item not in other for item in base)
        and any(item not in base and item not in other for item in mine)
        and any(item not in base and item not in mine for item in other)
    )


def _longest_first(values: list[Any]) -> list[Any]:
    return sorted(
        values, key=lambda value: (len(json.encode(value)), json.encode(value)), reverse=True
    )
