"""Unwraps Schema Registry records: a zero byte and a four-byte schema id, then JSON, Avro or Protobuf.

The frame may be in a header instead. There it may also be the byte 1 and a 16-byte GUID.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter, methodcaller
from typing import Any
from uuid import UUID

import numpy as np

from betastream.decode.binary.plan import Plan, Table
from betastream.decode.packed import Packed, Values
from betastream.decode.records import Record
from betastream.decode.rejections import Rejection
from betastream.decode.selection import paths_of
from betastream.definitions.mapping import Source

SchemaId = int | UUID
SchemaKey = tuple[str, SchemaId]
"""A topic, and an id in its registry."""

HEADER = "__value_schema_id"

_ID_BYTES, _GUID_BYTES = 5, 17
_MOST_SCHEMAS = 10_000


class SchemasNeeded(Exception):
    """Nothing was decoded. Pass `needed` to `fetch_schemas`, then decode the records again."""

    def __init__(self, needed: set[SchemaKey]) -> None:
        super().__init__(needed)
        self.needed = needed


@dataclass
class Unwrapped:
    texts: dict[int, bytes | None] = field(default_factory=dict)
    """The values that are JSON, or have no frame, by their index."""
    tables: list[Table] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)


class Schemas:
    """Those of one topic."""

    def __init__(self, registry: str, sources: list[Source]) -> None:
        self.registry = registry
        self.paths = {keys for source in sources for keys in paths_of(source)}
        self.never_zero = {
            path.keys
            for source in sources
            for name in source.fields.keys() & {"timestamp", "probability", "same_as"}
            for path in source.fields[name].paths
        }
        """Where Protobuf's zero means that nothing was stated."""
        self.known: dict[SchemaId, Plan | str | None] = {}
        """How to read each, or why we cannot. None is JSON."""
        self.unregistered: set[SchemaId] = set()
        """For one batch only: an id that is unknown now may be registered later."""
        self._topic = sources[0].topic

    def unwrap(self, values: Values, records: Sequence[Record] | None) -> Unwrapped:
        groups = _by_frame(values, records)
        ids = {_id(frame) for frame, _ in groups} - self.known.keys() - self.unregistered
        if needed := {(self._topic, each) for each in ids if each is not None}:
            raise SchemasNeeded(needed)
        unwrapped = Unwrapped()
        for (frame, in_header), indices in groups.items():
            self._unwrap(frame, in_header, values.take(indices), indices, unwrapped)
        self.unregistered.clear()
        if len(self.known) > _MOST_SCHEMAS:
            self.known.clear()
        return unwrapped

    def _unwrap(
        self, frame: bytes, in_header: bool, values: Values, indices: Sequence[int], into: Unwrapped
    ) -> None:
        schema_id, skip = _id(frame), 0 if in_header else len(frame)
        if schema_id is None and in_header:
            into.rejections += [Rejection(i, "malformed", f"{HEADER} holds no schema id") for i in indices]
            return
        missing = "is not in the registry, or refers to one that is not"
        plan = None if schema_id is None else self.known.get(schema_id, missing)
        if plan is None:
            into.texts.update(zip(indices, values.each(skip), strict=True))
        elif isinstance(plan, str):
            into.rejections += [Rejection(i, "unknown_schema", f"schema {schema_id} {plan}") for i in indices]
        else:
            if in_header and plan.default_indexes:
                indexes = frame[_GUID_BYTES if frame[0] else _ID_BYTES :] or plan.default_indexes
                values = Values.of([indexes + (value or b"") for value in values.each()])
            table = plan.read(values, skip)
            if not isinstance(indices, range):
                table.owners = list(map(indices.__getitem__, table.owners))
            into.tables.append(table)
            into.rejections += [
                Rejection(indices[place], reason, f"the value does not fit schema {schema_id}: {cause}")
                for place, reason, cause in table.rejections
            ]


def _id(frame: bytes) -> SchemaId | None:
    if len(frame) >= _ID_BYTES and frame[0] == 0:
        return int.from_bytes(frame[1:_ID_BYTES])
    return UUID(bytes=frame[1:_GUID_BYTES]) if len(frame) >= _GUID_BYTES and frame[0] == 1 else None


def _by_frame(values: Values, records: Sequence[Record] | None) -> dict[tuple[bytes, bool], Sequence[int]]:
    """The indices of the values with each frame, and whether it is in a header. No frame is an empty one."""
    sizes, marks = values.sizes, np.zeros(len(values), np.int64)
    for place in range(_ID_BYTES if len(values.data) else 0):
        marks = marks << 8 | values.data.take(values.spans[:, 0] + place, mode="clip")
    marks[(sizes < _ID_BYTES) | (marks >> 32 != 0)] = -1
    in_headers: dict[bytes, int] = {}
    for index, frame in enumerate(_headers(records or ())):
        # The header wins, since a bare body may start with anything. A tombstone needs no schema.
        if frame and sizes[index] >= 0:
            marks[index] = in_headers.setdefault(frame, -2 - len(in_headers))
    frames = {-1: (b"", False)} | {mark: (frame, True) for frame, mark in in_headers.items()}
    distinct = marks[:1].tolist() if (marks == marks[:1]).all() else list(dict.fromkeys(marks.tolist()))
    return {
        frames.get(mark) or (mark.to_bytes(_ID_BYTES), False): (
            (marks == mark).nonzero()[0].tolist() if len(distinct) > 1 else range(len(values))
        )
        for mark in distinct
    }


def _headers(records: Iterable[Record]) -> list[Any]:
    if isinstance(records, Packed) and not records.may_have_headers():
        return []
    headers = list(map(attrgetter("headers"), records))
    return list(map(methodcaller("get", HEADER), map(dict, headers))) if any(headers) else []
