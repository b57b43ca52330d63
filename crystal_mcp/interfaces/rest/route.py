"""How an operation of the core looks over HTTP. Its signature decides nearly all of it."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from types import NoneType
from typing import Any, Literal, get_args, get_type_hints

import msgspec

from crystal_mcp.store.filters import Filters

PREFIX = "/api"
FILTER_WORDS = tuple(inspect.signature(Filters.parse).parameters)
# The core names these without importing them, to start sooner.
_LATE_TYPES = {"Check": "crystal_mcp.api.check:Check"}


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST", "PATCH", "DELETE"]
    path: str
    operation: Callable[..., Any]
    """A method of the core, or a function whose first argument is the `Crystal`."""
    summary: str
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The parameters that have another name on the wire."""
    spread: tuple[str, type] | None = None
    """The parameter that takes the body's other fields, and the type that lists them."""
    wrap_in: str | None = None
    """The key under which `data` holds a bare result."""
    data_from: str | None = None
    """The result's field that is `data`. Its other fields go beside that in the envelope."""
    missing_status: int = 404

    @property
    def has_body(self) -> bool:
        return self.method in ("POST", "PATCH")

    @property
    def is_stream(self) -> bool:
        return inspect.isasyncgenfunction(self.operation)

    @property
    def path_names(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)

    @cached_property
    def signature(self) -> inspect.Signature:
        """Without the first parameter, and without the callback for progress."""
        whole = inspect.signature(self.operation)
        _, *parameters = whole.parameters.values()
        return whole.replace(parameters=[p for p in parameters if p.name != "progress"])

    @cached_property
    def input(self) -> type[msgspec.Struct]:
        """All that a request may say, be it in the path, the query or the body."""
        fields: list[Any] = []
        for name, parameter in self.signature.parameters.items():
            kind, default = self._resolved(parameter.annotation), parameter.default
            if name == "filters":
                fields += [(word, str | None, None) for word in FILTER_WORDS]
            elif self.spread and name == self.spread[0]:
                continue
            elif default is not parameter.empty:
                fields.append((name, kind, default))
            else:
                fields.append((name, kind, None) if NoneType in get_args(kind) else (name, kind))
        name = self.operation.__qualname__
        return msgspec.defstruct(name, fields, kw_only=True, rename=self.renamed)

    @cached_property
    def result(self) -> Any:
        return self._resolved(self.signature.return_annotation)

    @property
    def data(self) -> Any:
        """The type of the envelope's `data`, short of `wrap_in`."""
        return get_type_hints(self.result)[self.data_from] if self.data_from else self.result

    def arguments(self, said: Mapping[str, Any]) -> dict[str, Any]:
        """The operation's arguments, from what a request said."""
        given = msgspec.convert(said, self.input, strict=False, dec_hook=_absolute_path)
        arguments = msgspec.structs.asdict(given)
        if "filters" in self.signature.parameters:
            words = {word: arguments.pop(word) for word in FILTER_WORDS}
            arguments["filters"] = Filters.parse(**words)
        if self.spread:
            taken = self.input.__struct_encode_fields__
            arguments[self.spread[0]] = {k: v for k, v in said.items() if k not in taken}
        return arguments

    def enveloped(self, result: object) -> dict[str, Any]:
        if self.data_from:
            fields = dict(vars(result))
            return {"data": fields.pop(self.data_from), **fields}
        if self.wrap_in:
            return {"data": {self.wrap_in: result}}
        return {} if result is None else {"data": result}

    @staticmethod
    def _resolved(annotation: Any) -> Any:
        return resolve_name(_LATE_TYPES[annotation]) if isinstance(annotation, str) else annotation


def _absolute_path(_: type, text: object) -> Path:
    """A relative one would depend on where the server happened to start."""
    if not isinstance(text, str) or "\0" in text or not Path(text).is_absolute():
        raise ValueError("Expected an absolute path")
    return Path(text)
