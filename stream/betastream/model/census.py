"""Estimates of what no tally holds: outcomes that count nowhere, and forgotten units that come back.

Shards count a sample of their units, and ingest counts its dead letters. Only checks read the result.
"""

from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

Cells = NDArray[Any]

# Names are ids, as in tallies. A cell with no experiment, or no metric, is of all of them.
CELL = np.dtype(
    [
        ("experiment", "<i8"),
        ("metric", "<i8"),
        ("time_s", "<i8"),  # how the events are dated, rounded down by `coarse`
        ("read_s", "<u4"),  # when the last of them was read, if they are REJECTED
        ("count", "<f4"),
        ("squares", "<f4"),  # of the sample's weights, which tell how many it really holds
        ("what", "u1"),
    ]
)
(
    ACCEPTED,  # outcomes
    REJECTED,
    MATCHED,  # ids with an outcome that names the experiment
    UNMATCHED,
    UNNAMED,  # ids with an outcome that names none
    REACHED,  # those of them that had enrolled in the experiment
    DUE,  # enrolments, each dated by when such an outcome would come
    WITNESSES,  # forgotten units that are remembered as a sample
    RETURNED,
) = range(KINDS := 9)

_KEY = ("time_s", "what", "metric", "experiment")
_FINENESS_BITS = 3


class Census(msgspec.Struct, frozen=True):
    """A shard's."""

    read_to_s: int
    """It takes in all that was read before this."""
    cells: bytes


def coarse(times_s: NDArray[np.int64], latest_s: int) -> NDArray[np.int64]:
    """Rounded down by at most a quarter of their age, to powers of two so that any two roundings nest."""
    shifts = np.maximum(np.frexp(np.maximum(latest_s - times_s, 0))[1] - _FINENESS_BITS, 0)
    return np.asarray(times_s >> shifts << shifts)


def cells_of(what: int, experiment: ArrayLike, metric: ArrayLike, time_s: ArrayLike, weight: Any) -> Cells:
    """One for each thing that was counted. Any argument but `time_s` may be one value for all."""
    cells = np.zeros(np.size(time_s), CELL)
    cells["what"], cells["experiment"], cells["metric"], cells["time_s"] = what, experiment, metric, time_s
    cells["count"], cells["squares"] = weight, weight**2
    return cells


def joined(parts: list[Cells]) -> Cells:
    return np.frombuffer(bytearray().join(part.tobytes() for part in parts), CELL)


def merged(cells: Cells, latest_s: int) -> Cells:
    """With their times made coarse and like cells added up, in order of experiment."""
    if not len(cells):
        return cells
    keys = [coarse(cells["time_s"], latest_s), *(cells[field] for field in _KEY[1:])]
    order = np.lexsort(keys)
    ordered = np.array(keys).take(order, axis=1)
    starts = np.flatnonzero(np.append(True, (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)))
    sums = cells.take(order[starts])
    sums["time_s"] = ordered[0, starts]
    for field, combine in (("count", np.add), ("squares", np.add), ("read_s", np.maximum)):
        sums[field] = combine.reduceat(cells[field].take(order), starts)
    return sums
