"""Tallies: what a shard tells the posterior about an experiment.

A tally is a list of rows, each a key and a vector of counts, and tallies are merged by adding the
rows of equal key. Rows under the metric SILENT count every unit as if it had sent nothing, by the rule
for undeclared metrics. Rows under a real metric hold the difference from those. So a shard that has
never seen a metric still counts its units as silent for it.
"""

import cramjam
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from betastream.jit import kernel

Rows = NDArray[np.int64]
Tally = list[bytes]
"""Packed rows."""

# The counts.
SUCCESSES, FAILURES, PENDING, PENDING_SUCCESSES, MISSING, LATE, EARLY, CROSSOVERS = range(8)
HEARD = 8  # units with an outcome that belongs
ASSIGNED, CONFLICTS, WITHDRAWALS = 9, 10, 11
FIELDS = 12
COUNT_NAMES = (
    "successes",
    "failures",
    "pending",
    "pending_successes",
    "missing",
    "late",
    "early",
    "crossovers",
)

# The key follows them. Names stand as their `name_id`.
METRIC, ARM, FACET, INDEX = range(FIELDS, FIELDS + 4)
WIDTH = FIELDS + 4
SILENT = 0

# What a row's INDEX means, and which counts it uses.
TOTAL = 0  # no index
GROUP = 1  # a group
AGE = 2  # whole age bins lived unconverted (PENDING), or the bin of a conversion (SUCCESSES)
DELAY = 3  # the bit length of an outcome's delay in ms (SUCCESSES, FAILURES)
PROBABILITY = 4  # eighths of an octave below 1 (ASSIGNED; HEARD sums the probabilities)
TIMELINE = 5  # a time in seconds (ASSIGNED, HEARD)
PERIOD = 6  # facet PERIOD + k: the time of enrolment in seconds, shifted right by k

AGE_BINS = 50
DELAY_BINS = 48
MAX_PERIODS = 64
PROBABILITY_SCALE = 1 << 30


def name_id(name: str) -> int:
    """The same on every shard, so that rows are added with no translation. No name is 0."""
    return xxh3_64_intdigest(name.encode()) >> 1 if name else 0


def pack(rows: Rows) -> bytes:
    return bytes(cramjam.lz4.compress_block(rows.astype("<i8", copy=False).tobytes()))


def unpack(tally: Tally) -> Rows:
    joined = bytearray().join(map(cramjam.lz4.decompress_block, tally))
    return np.frombuffer(joined, "<i8").reshape(-1, WIDTH)


def add_up(places: NDArray[np.int64], rows: Rows, count: int) -> NDArray[np.int64]:
    """[count, FIELDS]: the sum of the rows at each place."""
    sums = np.zeros((count, FIELDS), np.int64)
    _add_up(places, rows, sums)
    return sums


@kernel
def _add_up(places: NDArray[np.int64], rows: Rows, sums: NDArray[np.int64]) -> None:
    for row in range(len(rows)):
        for field in range(FIELDS):
            sums[places[row], field] += rows[row, field]


def common_periods(rows: Rows) -> tuple[int, NDArray[np.int64]]:
    """The shift at which rows of the PERIOD facets fill at most MAX_PERIODS, and each row's index at it."""
    shifts = rows[:, FACET] - PERIOD
    shift = int(shifts.max(initial=0))
    indexes = rows[:, INDEX] >> (shift - shifts)
    distinct, further = np.unique(indexes), 0
    while np.count_nonzero(np.diff(distinct >> further)) >= MAX_PERIODS:
        further += 1
    return shift + further, indexes >> further


def merge(rows: Rows) -> Rows:
    """The same tally in as few rows as will hold it."""
    keys = rows[:, FIELDS:].copy()
    periods = rows[:, FACET] >= PERIOD
    shift, keys[periods, INDEX - FIELDS] = common_periods(rows[periods])
    keys[periods, FACET - FIELDS] = PERIOD + shift
    distinct, where = np.unique(keys, axis=0, return_inverse=True)
    return np.hstack([add_up(where.ravel(), rows, len(distinct)), distinct])
