"""Hashes a column of ids, as `hash_units` would their texts."""

import ctypes
import struct
from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.extending import intrinsic, overload
from numpy.typing import NDArray
from xxhash import _xxhash, xxh3_128_digest  # type: ignore[attr-defined]

from betastream.decode.fields import messagepack as pack
from betastream.decode.fields.compact import Compact, Places
from betastream.decode.fields.messagepack import Bytes
from betastream.decode.fields.typing import are_spellings
from betastream.model import limits
from betastream.runtime.jit import kernel, widened

Hashes = NDArray[np.uint64]
AN_ID, NO_VALUE, EMPTY, NOT_AN_ID = range(4)

_LONGEST = limits.UNIT_CHARACTERS
_SYMBOL = "XXH3_128bits"

# The library's own function. A call through Python costs ten times the hash.
binding.add_symbol(_SYMBOL, ctypes.cast(ctypes.CDLL(_xxhash.__file__)[_SYMBOL], ctypes.c_void_p).value)


def read_ids(column: Sequence[Any]) -> tuple[Hashes, NDArray[np.uint8]]:
    """A hash for each row, and what the row holds. An integer is the same id as its digits."""
    column = column if isinstance(column, Compact) else _compact(column)
    hashes, holds = np.zeros((len(column), 2), np.int64), np.empty(len(column), np.uint8)
    _hash(column.data, column.starts, np.empty(pack.MOST_DIGITS, np.uint8), hashes, holds)
    return hashes.view(np.uint64), holds


def _compact(column: Any) -> Compact:
    if not are_spellings(column):
        column = [each if each is None or type(each) in (str, int) else False for each in column]
    try:
        return Compact.of(column)
    except OverflowError:
        return Compact.of([f"{each}" if type(each) is int else each for each in column])


def _digest(data: Bytes, start: int, size: int) -> tuple[int, int]:
    return struct.unpack("<qq", xxh3_128_digest(data[start : start + size].data))


@overload(_digest, strict=False)  # type: ignore[untyped-decorator]
def _compiled_digest(data: Any, start: Any, size: Any) -> Any:
    return lambda data, start, size: _call_library(data.ctypes.data + np.uintp(start), size)


def _typed_call(typing_context: Any, address: Any, size: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        kind = ir.FunctionType(ir.LiteralStructType([word, word]), [word, word])
        pair = builder.call(
            numba.core.cgutils.get_or_insert_function(builder.module, kind, _SYMBOL), arguments
        )
        # It gives the low half first. A digest has the high half first, and each is big-endian.
        halves = [builder.bswap(builder.extract_value(pair, half)) for half in (1, 0)]
        return context.make_tuple(builder, signature.return_type, halves)

    return numba.types.UniTuple(numba.int64, 2)(numba.uintp, numba.intp), emit


_call_library = intrinsic(_typed_call)


@kernel
def _hash(data: Bytes, starts: Places, digits: Bytes, hashes: NDArray[np.int64], holds: Bytes) -> None:
    for row in range(len(starts)):
        kind, number, at = pack.head(data, widened(starts[row]))
        if kind == pack.TEXT:
            characters = number
            for byte in data[at : at + number * (number > _LONGEST)]:
                characters -= byte >> 6 == 2  # it goes on with a character
            holds[row] = EMPTY if number == 0 else AN_ID if characters <= _LONGEST else NOT_AN_ID
            hashes[row, 0], hashes[row, 1] = _digest(data, at, number)
        elif kind in (pack.NATURAL, pack.NEGATIVE):
            size = pack.put_digits(digits, widened(0), kind, number)
            holds[row], (hashes[row, 0], hashes[row, 1]) = AN_ID, _digest(digits, widened(0), size)
        else:
            holds[row] = NO_VALUE if data[starts[row]] == pack.NIL else NOT_AN_ID
