"""Lets kernels read and copy bytes eight at a time, from any place."""

import numpy as np
from numpy.typing import NDArray

from betastream.runtime.jit import inlined

Words = NDArray[np.int64]
"""The eight bytes that start at each place."""


def words_of(data: NDArray[np.uint8]) -> Words:
    return np.ndarray(len(data) - 7, "<i8", data, strides=(1,))


@inlined
def copy(source: Words, start: int, target: Words, at: int, size: int) -> int:
    """It may spoil the seven bytes that follow. Returns where the copy ends."""
    for done in range(0, size, 8):
        target[np.uint64(at + done)] = source[np.uint64(start + done)]
    return at + size
