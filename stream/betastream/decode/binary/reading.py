"""What the compiled readers of Avro and Protobuf share.

Each function that reads also returns where it stopped. That is past `end` if the bytes ran out, and stays so
through further reads, so a caller may check once after several.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from betastream.runtime.jit import inlined

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]
Steps = NDArray[Any]

# What may be wrong with a body. Zero is nothing.
BROKEN, LEFT_OVER, NO_SUCH_CHOICE, NO_EVENT, TOO_DEEP, TOO_LARGE = range(1, 7)
NO_ROOM = -1

_LOW_63_BITS = (1 << 63) - 1


@inlined
def varint(data: Bytes, at: Any, end: Any) -> tuple[Any, Any]:
    number = shift = np.int64(0)
    while at < end and shift < 64:
        byte = data[np.uint64(at)]
        number |= np.int64(byte & 127) << shift
        at, shift = at + 1, shift + 7
        if byte < 128:
            return number, at
    return np.int64(0), end + 1


@inlined
def unzigzag(number: Any) -> Any:
    return ((number >> 1) & _LOW_63_BITS) ^ -(number & 1)


@inlined
def signed(data: Bytes, at: Any, end: Any) -> tuple[Any, Any]:
    number, at = varint(data, at, end)
    return unzigzag(number), at


@inlined
def past(size: Any, at: Any, end: Any) -> Any:
    return at + size if 0 <= size <= end - at else end + 1


@inlined
def word(data: Bytes, size: Any, at: Any, end: Any) -> tuple[Any, Any]:
    """Up to eight bytes, lowest first."""
    number, stop = np.int64(0), past(size, at, end)
    for place in range(size if stop <= end else 0):
        number |= np.int64(data[np.uint64(at + place)]) << 8 * place
    return number, stop


@inlined
def find_key(steps: Steps, keys: Bytes, step: Any, data: Bytes, start: Any, stop: Any) -> Any:
    """The place of a map's inner step for the key `data[start:stop]`. Its last is for any other key."""
    last = step.first + step.length - 1
    for place in range(step.first, last):
        key_at, same = steps[place].key_at, steps[place].key_size == stop - start
        for offset in range(stop - start if same else 0):
            same &= keys[key_at + offset] == data[start + offset]
        if same:
            return place
    return last
