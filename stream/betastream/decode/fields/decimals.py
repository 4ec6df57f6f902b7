"""Reads decimals as Kafka Connect writes them.

By default one is its digits as an integer, in base64, and its scale is in the `schema` beside the payload.
Where the scale varies, Debezium writes an object of `scale` and `value`. It can also be set to write text.
"""

import re
from base64 import b64decode
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from typing import Any

import msgspec

from betastream.decode.fields.typing import all_are
from betastream.decode.json.shapes import PARSE_ERRORS, Keys
from betastream.decode.rejections import Rejection
from betastream.definitions.mapping import FLAGS

SCHEMA = "schema"
ADVICE = (
    "If it is a decimal in base64, set decimal.handling.mode=string on the Debezium connector, "
    "or schemas.enable=true on its converter"
)

_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_MOST_BYTES, _MOST_SCALE = 100, 50  # so that any fits a float
_NUMBER = re.compile(r"-?\d{1,100}(?:\.\d{1,100})?", re.ASCII)
_ENDS_IN_BASE64 = re.compile(r" not '(?:[A-Za-z0-9+/=]{4})+'\Z")
_are_numbers = all_are(int | float | bool | None)


class _Schema(msgspec.Struct):
    field: str = ""
    name: str | None = None
    parameters: dict[str, str] = {}
    fields: list[_Schema] = []


def decimal(unscaled: bytes, scale: int) -> int | float | bytes:
    """An integer if it is whole, so that it can be a name. One too large stays bytes, which fit no field."""
    if len(unscaled) > _MOST_BYTES or abs(scale) > _MOST_SCALE:
        return unscaled
    digits: int = int.from_bytes(unscaled, signed=True) * 10 ** max(-scale, 0)
    one: int = 10 ** max(scale, 0)
    return digits / one if digits % one else digits // one


def read_all(columns: dict[Keys, list[Any]]) -> None:
    """Puts numbers in place of the decimals whose scale the record gives."""
    start = 0
    for schema, run in groupby(columns.get((SCHEMA,), ())):
        rows = slice(start, start + len(list(run)))
        for keys, scale in _scales(bytes(schema)) if isinstance(schema, msgspec.Raw) else ():
            if keys in columns:
                columns[keys][rows] = [_from_base64(value, scale) for value in columns[keys][rows]]
        start = rows.stop
    for column in columns.values():
        if dict in set(map(type, column)):
            column[:] = [_from_object(value) if type(value) is dict else value for value in column]


def with_numbers(fields: dict[str, list[Any]]) -> dict[str, list[Any]]:
    """Reads the text of a decimal in the fields that are never text."""
    for name in fields.keys() & {*FLAGS, "probability"}:
        if not _are_numbers(fields[name]):
            fields[name] = [float(v) if type(v) is str and _NUMBER.fullmatch(v) else v for v in fields[name]]
    return fields


def advised(rejections: list[Rejection]) -> list[Rejection]:
    return [
        each._replace(detail=f"{each.detail}. {ADVICE}") if _ENDS_IN_BASE64.search(each.detail) else each
        for each in rejections
    ]


@lru_cache(maxsize=32)
def _scales(schema: bytes) -> list[tuple[Keys, int]]:
    try:
        return list(_decimals_in(msgspec.json.decode(schema, type=_Schema), ("payload",)))
    except (*PARSE_ERRORS, ValueError):
        return []


def _decimals_in(schema: _Schema, keys: Keys) -> Iterator[tuple[Keys, int]]:
    if schema.name == _DECIMAL:
        yield keys, int(schema.parameters.get("scale", 0))
    for inner in schema.fields:
        yield from _decimals_in(inner, (*keys, inner.field))


def _from_object(value: dict[str, Any]) -> Any:
    is_decimal = value.keys() == {"scale", "value"} and type(value["scale"]) is int
    return _from_base64(value["value"], value["scale"]) if is_decimal else value


def _from_base64(value: Any, scale: int) -> Any:
    try:
        return decimal(b64decode(value, validate=True), scale) if value and type(value) is str else value
    except ValueError:
        return value
