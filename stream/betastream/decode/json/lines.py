"""Tells whether the lines of a text can be parsed in one call."""

import numpy as np
from numpy.typing import NDArray

from betastream.model import limits
from betastream.runtime.jit import kernel

_OPEN, _CLOSE, _NEWLINE = b"{}\n"
_CASE = 32  # the one bit in which [ differs from {
_NESTING, _RECORD_BYTES = limits.NESTING, limits.RECORD_BYTES
_STRETCH = 512


def count_joined(text: bytes | bytearray) -> int:
    """The number of lines, each ended by a newline, if they are fit for `parse_joined`. Otherwise 0."""
    if not (text.startswith(b"{") and text.endswith(b"}\n")):
        return 0
    return _count(np.frombuffer(text, np.uint8))


def without_ragged(text: bytes | bytearray, sizes: NDArray[np.int64]) -> tuple[bytes, list[int]]:
    """Of lines that have these sizes, those that begin with { and end with }, and the indexes of the others.

    So a record that was cut short, or a tombstone, does not keep its neighbours from being parsed together.
    """
    data, view = np.frombuffer(text, np.uint8), memoryview(text)
    ends = (sizes + 1).cumsum() - 1
    starts = ends - sizes
    ragged = np.flatnonzero((data[starts] != _OPEN) | (data[ends - 1] != _CLOSE))
    cuts, resumes = starts[ragged].tolist(), (ends[ragged] + 1).tolist()
    rest = b"".join([view[start:stop] for start, stop in zip([0, *resumes], [*cuts, len(text)], strict=True)])
    return rest, ragged.tolist()


@kernel
def _count(text: NDArray[np.uint8]) -> int:
    """It only counts bytes, which the processor does many at a time, and never looks for a line's end."""
    lines = most_depth = most_bytes = 1
    for start in range(0, len(text) - 2, _STRETCH):
        stretch = text[start : start + _STRETCH + 2]
        breaks = seams = openings = np.int16(0)
        for i in range(len(stretch) - 2):
            before, byte, after = stretch[i], stretch[i + 1], stretch[i + 2]
            breaks = np.int16(breaks + (byte == _NEWLINE))
            seams = np.int16(seams + ((before == _CLOSE) & (byte == _NEWLINE) & (after == _OPEN)))
            openings = np.int16(openings + (byte | _CASE == _OPEN))
        if breaks != seams or most_depth + openings > _NESTING or most_bytes + _STRETCH > _RECORD_BYTES:
            return 0
        lines, most_depth = lines + int(breaks), int(openings) + (0 if breaks else most_depth)
        most_bytes = _STRETCH + (0 if breaks else most_bytes)
    return lines
