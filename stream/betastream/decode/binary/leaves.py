"""Each leaf turns a column of cells into values, as JSON would have given them."""

from base64 import b64encode
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from uuid import UUID

import msgspec
import numpy as np

from betastream.decode.binary.reading import Bytes, Integers, unzigzag
from betastream.decode.fields.compact import Compact, Places
from betastream.decode.fields.decimals import decimal
from betastream.decode.fields.messagepack import LONG_HEAD_BYTES, SPARE_BYTES, TEXT_32, put_long_head
from betastream.runtime.jit import kernel, widened

Leaf = Callable[[Bytes, Integers], Sequence[Any]]

# Epoch numbers between these are read as milliseconds.
_FIRST_MS, _LAST_MS = 10**11, 10**14 - 1


class _Nested:
    """Stands for a record, a map or a list. No field accepts it."""

    def __repr__(self) -> str:
        return "a record, a map or a list"


def constant(value: object) -> Leaf:
    return lambda _, cells: [value] * len(cells)


absent, nested = constant(None), constant(_Nested())


def integers(kind: type[np.generic]) -> Leaf:
    return lambda _, cells: cells[:, 1].astype(kind).tolist()


flag, int32, uint32, int64, uint64 = map(integers, (np.bool_, np.int32, np.uint32, np.int64, np.uint64))


def zigzag(kind: type[np.generic]) -> Leaf:
    return lambda _, cells: unzigzag(cells[:, 1].astype(kind).astype(np.int64)).tolist()


sint32, sint64 = zigzag(np.uint32), zigzag(np.int64)


def float32(_: Bytes, cells: Integers) -> list[Any]:
    return _finite(cells[:, 1].astype(np.uint32).view(np.float32))


def float64(_: Bytes, cells: Integers) -> list[Any]:
    return _finite(cells[:, 1].view(np.float64))


def json_number(data: Bytes, cells: Integers) -> list[Any]:
    """A double that stands for any number, so a whole one is an integer."""
    return [int(value) if value is not None and value % 1 == 0 else value for value in float64(data, cells)]


def symbols(names: Mapping[int, str]) -> Leaf:
    """One that the schema lacks stays a number."""

    def leaf(data: Bytes, cells: Integers) -> list[Any]:
        numbers = int32(data, cells)
        return list(map(names.get, numbers, numbers, strict=False))

    return leaf


def text(data: Bytes, cells: Integers) -> Sequence[Any]:
    """What is not UTF-8 stays bytes, which fit no field."""
    size = LONG_HEAD_BYTES * len(cells) + (cells[:, 2] - cells[:, 1]).sum() + SPARE_BYTES
    column = Compact(np.empty(size, np.uint8), np.empty(len(cells), np.int32))
    try:
        return (
            column if _pack(data, np.ascontiguousarray(cells), column.data, column.starts) else column.values
        )
    except UnicodeError, msgspec.DecodeError:
        return list(map(_text_or_bytes, _runs(data, cells)))


def base64(data: Bytes, cells: Integers) -> list[Any]:
    return list(map(bytes.decode, map(b64encode, _runs(data, cells))))


def uuid(data: Bytes, cells: Integers) -> list[Any]:
    return [str(UUID(bytes=run)) for run in _runs(data, cells)]


def decimals(scale: int) -> Leaf:
    return lambda data, cells: [decimal(run, scale) for run in _runs(data, cells)]


def scaled_decimal(data: Bytes, cells: Integers) -> list[Any]:
    """Its scale is the third number."""
    return list(map(decimal, _runs(data, cells), cells[:, 3].tolist(), strict=False))


def instants(per_ms: int) -> Leaf:
    return lambda _, cells: _epoch_numbers(cells[:, 1] // per_ms)


def seconds_and_nanos(_: Bytes, cells: Integers) -> list[Any]:
    return _epoch_numbers(cells[:, 1].clip(-_LAST_MS, _LAST_MS) * 1000 + cells[:, 2] // 1_000_000)


def spelt(kind: str) -> Leaf:
    """Numbers of one of NumPy's units of time, as text, so that none passes for an epoch number."""

    def leaf(_: Bytes, cells: Integers) -> list[Any]:
        distinct, places = np.unique(cells[:, 1], return_inverse=True)
        return list(distinct.astype(kind).astype(str).astype(object)[places].tolist())

    return leaf


def year_month_day(_: Bytes, cells: Integers) -> list[Any]:
    return list(map("{:04}-{:02}-{:02}".format, *cells[:, 1:].T.tolist(), strict=False))


def _finite(numbers: Any) -> list[Any]:
    """As in JSON, the others are absent."""
    values: list[Any] = numbers.tolist()
    for row in (~np.isfinite(numbers)).nonzero()[0].tolist():
        values[row] = None
    return values


def _epoch_numbers(times_ms: Integers) -> list[Any]:
    times_ms = times_ms.clip(None, _LAST_MS)
    numbers: list[Any] = times_ms.tolist()
    for row in (times_ms < _FIRST_MS).nonzero()[0].tolist():
        numbers[row] /= 1000
    return numbers


def _runs(data: Bytes, cells: Integers) -> Iterator[bytes]:
    return map(bytes, map(data.data.__getitem__, map(slice, *cells[:, 1:3].T.tolist(), strict=False)))


def _text_or_bytes(run: bytes) -> str | bytes:
    try:
        return run.decode()
    except UnicodeDecodeError:
        return run


@kernel
def _pack(data: Bytes, cells: Integers, packed: Bytes, starts: Places) -> bool:
    """Writes the cells' runs as texts. Returns whether all are ASCII."""
    at, bits = widened(0), np.uint8(0)
    for row in range(len(cells)):
        run = data[cells[row, 1] : cells[row, 2]]
        starts[row], at = at, put_long_head(packed, at, TEXT_32, len(run))
        copy = packed[at : at + len(run)]
        for place in range(len(run)):
            copy[place], bits = run[place], np.uint8(bits | run[place])
        at += len(run)
    return bool(bits < 128)
