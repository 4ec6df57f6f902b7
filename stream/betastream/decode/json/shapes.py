"""Parses only those parts of a JSON object that a mapping reads, and lays them out as columns."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import accumulate, chain
from typing import Any

import msgspec
from msgspec.structs import astuple

from betastream.decode.fields.compact import fields_of
from betastream.decode.fields.repeats import Nothing
from betastream.model import limits

Keys = tuple[str, ...]
Columns = dict[Keys, Any]
"""Each is a list, or is Compact."""

PARSE_ERRORS = (ValueError, RecursionError, TypeError)
"""A tombstone, which is None, gives the TypeError."""

# So little that its objects stay in the processor's cache.
_PIECE_BYTES = 32 << 10
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class _Unreadable:
    """Stands for each value inside a string of broken JSON. No field accepts it."""

    def __repr__(self) -> str:
        return "part of a string of broken JSON"


class Shape:
    """The keys that are read from an object, and the shapes of the objects under them."""

    def __init__(self, paths: Iterable[Keys], unparsed: Iterable[str] = (), strict: bool = False) -> None:
        """The keys `unparsed` give their JSON as msgspec.Raw, unless a path needs them.

        With `strict`, an object that has any other key does not parse.
        """
        below: defaultdict[str, list[Keys]] = defaultdict(list)
        for key, *rest in paths:
            below[key] += [tuple(rest)] if rest else []
        self._unparsed = [key for key in unparsed if key not in below]
        below |= {key: [] for key in self._unparsed}
        self._keys = list(below)
        self._inner = {key: Shape(rest) for key, rest in below.items() if rest}
        self.is_flat = not (self._inner or self._unparsed)
        self._type: Any = msgspec.defstruct(
            "Object",
            [(f"f{place}", self._type_of(key), None) for place, key in enumerate(below)],
            rename={f"f{place}": key for place, key in enumerate(below)},
            gc=False,
            omit_defaults=True,
            forbid_unknown_fields=strict,
        )
        decoder = msgspec.json.Decoder(self._type)
        self.parse, self._parse_lines = decoder.decode, decoder.decode_lines
        self._empty = self._type()
        self._broken = self._type(*[_Unreadable()] * len(below))

    def read_lines(self, text: bytes | bytearray, count: int) -> Columns:
        """Raises one of PARSE_ERRORS unless the text is so many sound objects."""
        if self.is_flat:
            with suppress(OverflowError):
                found = fields_of(self._batches(text, count), self._keys, count)
                nothing = Nothing.of(count)
                return {(key,): column or nothing for key, column in zip(self._keys, found, strict=True)}
        return self.columns(list(chain.from_iterable(self._batches(text, count))))

    def _batches(self, text: bytes | bytearray, count: int) -> Iterator[list[Any]]:
        for objects in map(self._parse_lines, _pieces(text)):
            count -= len(objects)
            yield objects
        if count:
            raise ValueError("a line holds more than one object")

    def columns(self, objects: list[Any]) -> Columns:
        """A column for each path, from what `parse` gave or what stood where such an object should."""
        try:
            flat = _flatten(objects)
        except TypeError:
            kind, empty = self._type, self._empty
            flat = _flatten([v if type(v) is kind else self._open(v) if v else empty for v in objects])
        columns: Columns = {(key,): flat[place :: len(self._keys)] for place, key in enumerate(self._keys)}
        for key, inner in self._inner.items():
            for keys, column in inner.columns(columns[key,]).items():
                columns[key, *keys] = column
        return columns

    def complete(self, columns: Columns, rows: int, above: Keys = ()) -> None:
        """Makes columns that came from no JSON as `columns` would give them: one for each path."""
        nothing = Nothing.of(rows)
        for key in self._keys:
            column = columns[*above, key] = columns.get((*above, key)) or nothing
            if key not in self._inner:
                continue
            self._inner[key].complete(columns, rows, (*above, key))
            if str in set(map(type, column)):
                for keys, opened in self._inner[key].columns([type(v) is str and v for v in column]).items():
                    pairs = zip(opened, columns[*above, key, *keys], strict=True)
                    columns[*above, key, *keys] = [other if one is None else one for one, other in pairs]

    def _type_of(self, key: str) -> Any:
        if key not in self._inner:
            return msgspec.Raw if key in self._unparsed else Any
        return self._inner[key]._type | str | int | float | bool | list[Any] | None

    def _open(self, value: object) -> Any:
        """A path that runs into a string goes on into the JSON that the string holds."""
        if isinstance(value, _Unreadable):
            return self._broken
        if not isinstance(value, str) or not value.lstrip().startswith("{"):
            return self._empty
        try:
            return self._broken if is_too_deep(value.encode()) else self.parse(value)
        except PARSE_ERRORS:
            return self._broken


def _pieces(text: bytes | bytearray) -> Iterator[memoryview]:
    start, view = 0, memoryview(text)
    while start < len(text):
        end = text.find(b"\n", start + _PIECE_BYTES) + 1 or len(text)
        yield view[start:end]
        start = end


def _flatten(objects: list[Any]) -> list[Any]:
    """One flat list, sliced, takes half the time of reading each attribute of each object."""
    return reduce(operator.iadd, map(astuple, objects), [])


def is_too_deep(text: bytes) -> bool:
    # Few texts have enough brackets to need a closer look, and `replace` finds them faster than `count`.
    if len(text) - len(text.replace(b"{", b"").replace(b"[", b"")) <= limits.NESTING:
        return False
    brackets = _STRING.sub(b"", text).translate(None, _NOT_BRACKETS)
    depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
    return any(depth > limits.NESTING for depth in depths)
