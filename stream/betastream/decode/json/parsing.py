"""Turns the values of a batch of records into parsed objects, and sets aside those that are not."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from betastream.decode.fields.typing import all_are
from betastream.decode.json.shapes import PARSE_ERRORS, Columns, Shape, is_too_deep
from betastream.decode.rejections import Rejection
from betastream.model import limits

_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
# The other alternatives step over whole pairs and over escaped backslashes.
_SURROGATES = re.compile(rb"\\(?:ud[89ab]\w\w\\ud[c-f]\w\w|\\|(ud[89a-f][0-9a-f]{2}))", re.IGNORECASE)
_SHORT_BYTES = 2 * limits.NESTING  # no shorter text can be too deep
_are_short = all_are(Annotated[bytes, msgspec.Meta(max_length=_SHORT_BYTES)])
_TOO_DEEP = f"the JSON is nested more than {limits.NESTING} levels deep"


@dataclass
class Parsed:
    objects: list[Any]
    owners: Sequence[int]
    """The index of the record that each object came from."""
    rejections: list[Rejection] = field(default_factory=list)
    valueless: int = 0
    empty_arrays: int = 0


def parse_joined(text: bytes | bytearray, count: int, shape: Shape) -> Columns | None:
    """All at once, one value a line. None if any is at fault: `parse` finds which.

    Each must begin with { and end with }, and be plainly within the limits on size and nesting. No JSON value
    can then span two of them, since } and { never meet across a bare newline inside one.
    """
    try:
        return shape.read_lines(text, count) if _is_utf8(text) else None
    except PARSE_ERRORS:
        return None


def parse(values: Sequence[Any], shape: Shape, arrays: bool) -> Parsed:
    """Each value is parsed by itself, so that no broken record can affect another."""
    objects: list[Any] = []
    failed = []
    remaining = iter(values)
    while len(objects) < len(values):
        try:
            objects.extend(map(shape.parse, remaining))
        except PARSE_ERRORS:
            failed.append(len(objects))
            objects.append(None)
    if not failed:
        return Parsed(objects, range(len(values)))

    owners = list(range(len(values)))
    parsed = Parsed(objects, owners)
    for index in reversed(failed):
        found = list(_look_again(values[index], index, shape, arrays, parsed))
        objects[index : index + 1] = found
        owners[index : index + 1] = [index] * len(found)
    return parsed


def _look_again(value: bytes | None, index: int, shape: Shape, arrays: bool, parsed: Parsed) -> Iterator[Any]:
    if value is None:
        parsed.valueless += 1
        return
    if len(value) > limits.RECORD_BYTES:
        parsed.rejections.append(_too_large(index, value))
        return
    texts: Sequence[Any] = [_SURROGATES.sub(_disarm, value.removeprefix(BOM_UTF8))]
    if arrays and texts[0].lstrip().startswith(b"["):
        try:
            texts = _split_array(texts[0])
        except PARSE_ERRORS as error:
            parsed.rejections.append(_malformed(index, value, error))
            return
        parsed.empty_arrays += not texts
    for text in texts:
        try:
            yield shape.parse(text)
        except PARSE_ERRORS as error:
            parsed.rejections.append(_malformed(index, value, error))


def _disarm(escape: re.Match[bytes]) -> bytes:
    """JavaScript cuts emoji in half. The parser refuses a half anywhere, but this byte only where we read."""
    return b"\xff" if escape[1] else escape[0]


def screen(values: Sequence[Any], indices: Sequence[int]) -> dict[int, Rejection]:
    """What the parser lets through in the fields that it skips: size, depth, and bytes that are not UTF-8."""
    once = (
        indices if isinstance(indices, range) else list(dict.fromkeys(indices))
    )  # an array repeats its index
    chosen = values if once == range(len(values)) else [values[index] for index in once]
    faulty = [] if _are_short(chosen) else [place for place, value in enumerate(chosen) if _is_large(value)]
    if not _is_utf8(b"\n".join(chosen)):
        faulty += [place for place, value in enumerate(chosen) if not _is_utf8(value)]
    return {once[place]: _fault(once[place], chosen[place]) for place in faulty}


def _is_large(value: bytes) -> bool:
    return len(value) > _SHORT_BYTES and (len(value) > limits.RECORD_BYTES or is_too_deep(value))


def _fault(index: int, value: bytes) -> Rejection:
    if len(value) > limits.RECORD_BYTES:
        return _too_large(index, value)
    if is_too_deep(value):
        return Rejection(index, "too_deep", _TOO_DEEP)
    return Rejection(index, "malformed", "the value is not UTF-8 text")


def _is_utf8(value: bytes | bytearray) -> bool:
    try:
        return value.isascii() or bool(value.decode())
    except UnicodeDecodeError:
        return False


def _too_large(index: int, value: bytes) -> Rejection:
    detail = f"the value has {len(value):,} bytes, and the limit is {limits.RECORD_BYTES:,}"
    return Rejection(index, "too_large", detail)


def _malformed(index: int, value: bytes, error: Exception) -> Rejection:
    if isinstance(error, RecursionError):
        return Rejection(index, "too_deep", _TOO_DEEP)
    if value.startswith(b"\0"):
        detail = "the value is not JSON; if it is a Schema Registry record, give its source a `registry`"
    else:
        detail = f"the value is not a JSON object: {error}"
    return Rejection(index, "malformed", detail)
