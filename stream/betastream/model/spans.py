"""Cuts the time of enrolment into periods. Each is 2^shift seconds long and starts at a multiple of that.

So periods from different shards nest, and periods are joined by adding their cells.
"""

import numpy as np
from numpy.typing import NDArray

from betastream.model.tallies import FACET, FACET_MASK, INDEX, PERIOD, UNITS, Rows
from betastream.runtime.jit import kernel

Spans = NDArray[np.int64]
"""[span, column], by START. One may lie within another, until they are joined."""
START, SHIFT, SIZE = range(3)

MOST_EVEN_PERIODS = 64
PARTS = 32
"""A period that arms are compared within holds at most one part in this many of the units."""
LONGEST_SHIFT = 42


def spans_of(rows: Rows) -> Spans:
    """One for each of these cells of the PERIOD facets, unsorted."""
    spans = np.empty((len(rows), 3), np.int64)
    spans[:, SHIFT] = (rows[:, FACET] & FACET_MASK) - PERIOD
    spans[:, START], spans[:, SIZE] = rows[:, INDEX] << spans[:, SHIFT], rows[:, UNITS]
    return spans


def distinct(spans: Spans) -> Spans:
    """Sorted, and with any that lie within another added to it."""
    return join(spans.take(spans[:, START].argsort(), axis=0), np.zeros(len(spans), np.int64), 0)


def join(
    spans: Spans, limits: NDArray[np.int64], longest_shift: int = LONGEST_SHIFT, until_s: int = 1 << 62
) -> Spans:
    """Make each as long as it can be while it holds no more units than the limit of the first within it."""
    joined = np.empty_like(spans)
    return joined[: _join(spans, limits, longest_shift, until_s, joined)]


@kernel
def _join(spans: Spans, limits: NDArray[np.int64], longest_shift: int, until_s: int, joined: Spans) -> int:
    count, first, taken_to_s = 0, 0, -(1 << 62)
    while first < len(spans):
        start_s, limit = spans[first, START], limits[first]
        shift = forced = spans[first, SHIFT]
        following, size = first, 0
        while True:
            end_s = (start_s >> shift) + 1 << shift
            too_long = shift > longest_shift or end_s > until_s or start_s >> shift << shift < taken_to_s
            if shift > forced and too_long:
                break
            while following < len(spans) and spans[following, START] < end_s:
                size, forced = size + spans[following, SIZE], max(forced, spans[following, SHIFT])
                following += 1
                if size > limit and shift > forced:
                    break
            if size > limit and shift > forced:
                break
            joined[count, START], joined[count, SHIFT] = start_s >> shift << shift, shift
            joined[count, SIZE], first = size, following
            shift += 1
        taken_to_s = joined[count, START] + (1 << joined[count, SHIFT])
        count += 1
    return count


@kernel
def even_shift(spans: Spans) -> int:
    """That of the shortest even periods of which these distinct spans fill MOST_EVEN_PERIODS or fewer."""
    shift = 0
    for span in spans:
        shift = max(shift, span[SHIFT])
    while True:
        periods = 1
        for at in range(1, len(spans)):
            periods += spans[at, START] >> shift != spans[at - 1, START] >> shift
        if periods <= MOST_EVEN_PERIODS:
            return shift
        shift += 1
