"""Has aiokafka copy the records that it sends once, where it would at each of six levels of a request."""

from typing import Any

from aiokafka.protocol.struct import Struct
from aiokafka.protocol.types import Array, Bytes, Int32, Schema


def _encode(self: Any) -> bytes:
    _gather(self.SCHEMA, [vars(self)[name] for name in self.SCHEMA.names], parts := list[bytes]())
    return b"".join(parts)


def _gather(kind: Any, value: Any, parts: list[bytes]) -> None:
    if type(kind) is Schema and not kind.has_tagged_fields:
        for field, own in zip(kind.fields, value, strict=True):
            _gather(field, own, parts)
    elif type(kind) is Array and value:
        parts.append(Int32.encode(len(value)))
        for item in value:
            _gather(kind.array_of, item, parts)
    elif kind is Bytes and value:
        parts += Int32.encode(len(value)), value
    else:
        parts.append(kind.encode(value))


REPLACEMENTS: list[tuple[Any, str, Any]] = [(Struct, "encode", _encode)]
