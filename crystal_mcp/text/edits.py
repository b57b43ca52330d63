"""The fewest steps that turn one set of settings into another, whatever the file's format."""

from collections.abc import Iterator
from typing import Any, NamedTuple

Keys = tuple[str | int, ...]


class SettingEdit(NamedTuple):
    keys: Keys
    value: Any = None
    removes: bool = False


def between(old: Any, new: Any, keys: Keys = ()) -> Iterator[SettingEdit]:
    """To be made in order. An index one past the end of a list appends."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            if key in old:
                yield from between(old[key], value, (*keys, key))
            else:
                yield SettingEdit((*keys, key), value)
        yield from (SettingEdit((*keys, key), removes=True) for key in old if key not in new)
    elif isinstance(old, list) and isinstance(new, list):
        kept = list(old)
        while len(kept) > len(new):
            first = next((i for i, item in enumerate(new) if item != kept[i]), len(new))
            yield SettingEdit((*keys, first), removes=True)
            del kept[first]
        yield from between(dict(enumerate(kept)), dict(enumerate(new)), keys)
    elif old != new:
        yield SettingEdit(keys, new)
