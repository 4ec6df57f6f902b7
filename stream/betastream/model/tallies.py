"""Tallies: what a shard tells the posterior about an experiment.

A tally is a table of cells. A cell counts the units that are alike in its key, which is the first five
columns. Cells under the metric SILENT count every unit as if it had sent nothing, by the rule for undeclared
metrics. Cells under a real metric hold the difference from those. So a shard that has never seen a metric
still counts its units as silent for it.
"""

import cramjam
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from betastream.runtime.jit import inlined, kernel

Rows = NDArray[np.int64]

# The columns. Names stand as their `name_id`. SUM and SQUARES add up a number that the facet gives each unit.
METRIC, ARM, FACET, INDEX, STATE, UNITS, SUM, SQUARES = range(8)
WIDTH = 8
SILENT = 0

# The counts. A cell's units add one to those whose bit is set in its STATE.
SUCCESSES, FAILURES, PENDING, PENDING_SUCCESSES, MISSING, LATE, EARLY, CROSSOVERS = range(8)
HEARD = 8  # with an outcome that belongs
ASSIGNED, CONFLICTS, WITHDRAWALS = 9, 10, 11
LOGGED = 12  # with a probability above 0
NAMED_EARLY, NAMED_HEARD = 13, 14  # with an outcome that names the experiment and is early, or belongs
CLOSED = 15  # whose window is
FIELDS = 16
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
# The rest of STATE. The next FIELDS bits are counts to take one from: those that the units had as silent.
MOVED = (
    1 << 2 * FIELDS
)  # crossovers leaving the arm that they were assigned, or joining the one they received
CLASS_SHIFT = 2 * FIELDS + 1  # above it, a class that the facet gives each unit

# The facets, and what they keep in INDEX, as the class, and in SUM.
TOTAL = 0
GROUP = 1  # the group; none; the weight
AGE = 2  # closed windows: the age bin of a conversion (SUCCESSES), or AGE_BINS for none (PENDING)
DELAY = 3  # the bit length of an outcome's delay in ms
SHARED_IDS = DELAY  # under SILENT, which has no delays: units at either end of a link that passes nothing
PROBABILITY = 4  # eighths of an octave below 1; none; the probability
TIMELINE = 5  # a time in seconds (ASSIGNED, HEARD); the bit length of an outcome's delivery lag in seconds
COHORT = 6  # open windows: the time of enrolment in age bins; one more than the bin of a conversion, or 0
PERIOD = 7  # PERIOD + k: the time of enrolment in seconds, shifted right by k; the stratum; the weight
# Above these bits FACET says whose cell it is: in a shard which experiment's, in a report which shard's.
FACET_BITS = 8
FACET_MASK = (1 << FACET_BITS) - 1

AGE_BINS = 50
DELAY_BINS = 48
PROBABILITY_SCALE = 1 << 30
# A weight is 1 / probability, in fixed point so that sums do not depend on the order of arrival.
WEIGHT_SCALE = 256
# A stratum is `split * BANDS + band`. Band 0 logged no probability; the others are whole log odds about EVEN.
BANDS, EVEN = 16, 8


def name_id(name: str) -> int:
    """The same on every shard, so that cells are added with no translation. No name is 0."""
    return xxh3_64_intdigest(name.encode()) >> 1 if name else 0


def pack(rows: Rows) -> bytes:
    return bytes(cramjam.lz4.compress_block(rows.astype("<i8", copy=False).tobytes()))


def unpack(parts: list[bytes]) -> Rows:
    joined = bytearray().join(map(cramjam.lz4.decompress_block, parts))
    return np.frombuffer(joined, "<i8").reshape(-1, WIDTH)


def facets(rows: Rows) -> NDArray[np.int64]:
    return rows[:, FACET] & FACET_MASK


def merged(rows: Rows, latest: bool = False, keep_empty: bool = False) -> Rows:
    """One cell for each key: their sum, or with `latest` the last of them. It uses up `rows`."""
    slots = np.zeros(2 << len(rows).bit_length(), np.int32)
    kept = rows[: _merge(rows, slots, latest, keep_empty)]
    return kept if 10 * len(kept) > 9 * len(rows) else kept.copy()


@kernel
def _merge(rows: Rows, slots: NDArray[np.int32], latest: bool, keep_empty: bool) -> int:
    count = 0
    for row in rows:
        slot = find_slot(rows, slots, row[METRIC], row[ARM], row[FACET], row[INDEX], row[STATE])
        is_new = slots[slot] == 0
        if is_new:
            slots[slot] = count = count + 1
        kept = rows[slots[slot] - 1]
        for column in range(0 if is_new else UNITS, WIDTH):
            kept[column] = row[column] + (0 if is_new or latest else kept[column])
    size = 0
    for row in rows[:count]:
        if keep_empty or not is_empty(row):
            for column in range(WIDTH):
                rows[size, column] = row[column]
            size += 1
    return size


@inlined
def find_slot(
    rows: Rows, slots: NDArray[np.int32], metric: int, arm: int, facet: int, index: int, state: int
) -> int:
    """By open addressing. A slot holds one more than the key's row, or 0 if it is free."""
    hashed = (facet * 0x1B873593 + metric) * 0x5851F42D4C957F2D + arm * 0x27BB2EE687B0B0FD + index
    hashed = (hashed * 0x2545F4914F6CDD1D + state) * 0x369DEA0F31A53F85
    mask = len(slots) - 1
    slot = (hashed >> 38 ^ hashed >> 20) & mask
    while slots[slot] != 0:
        row = rows[slots[slot] - 1]
        same_names = row[FACET] == facet and row[ARM] == arm and row[METRIC] == metric
        if same_names and row[INDEX] == index and row[STATE] == state:
            break
        slot = (slot + 1) & mask
    return slot


@inlined
def is_empty(row: NDArray[np.int64]) -> bool:
    return bool(row[UNITS] | row[SUM] | row[SQUARES] == 0)


@inlined
def sign_in(state: int, field: int) -> int:
    """What each unit of a cell adds to a count: 1, 0 or -1."""
    return (state >> field & 1) - (state >> FIELDS + field & 1)


@inlined
def last_up_to(values: NDArray[np.int64], value: int) -> int:
    """The place of the last of some ascending values that is at most `value`, or -1."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] <= value else (low, middle)
    return low - 1


@inlined
def bit_length(number: int) -> int:
    """From the exponent of its float."""
    return max(int(np.float64(number).view(np.int64) >> 52) - 1022, 0)


@inlined
def timeline_step(time_s: int, now_s: int) -> int:
    """The start of a step that holds this time, and is at most a quarter of its age long. Steps only grow."""
    shift = max(bit_length(max(now_s - time_s, 0)) - 3, 0)
    return time_s >> shift << shift
