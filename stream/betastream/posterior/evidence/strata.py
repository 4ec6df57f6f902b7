"""Sorts units into strata, within which arms may be compared: those enrolled in one period by like weights.

Within a stratum a unit counts by 1 / its logged probability. That gives an arm's rate (Hájek 1971) and the
number of unweighted units that it is worth (Kish 1965), which are its plain counts where all weigh the same.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from betastream.model import spans, tallies
from betastream.model.spans import PARTS, SHIFT, SIZE, START, Spans
from betastream.model.tallies import (
    ARM,
    ASSIGNED,
    BANDS,
    CLASS_SHIFT,
    CLOSED,
    EVEN,
    FAILURES,
    FIELDS,
    LATE,
    MISSING,
    MOVED,
    PENDING,
    SQUARES,
    STATE,
    SUCCESSES,
    SUM,
    UNITS,
    WEIGHT_SCALE,
    Rows,
    sign_in,
)
from betastream.posterior.evidence.counts import Ints
from betastream.posterior.maths.beta import Floats
from betastream.posterior.maths.distinct import distinct
from betastream.runtime.jit import kernel

# Sums are [stratum, arm, slot, (weights, their squares)]. The slots are the counts up to LATE, and these.
NAMED_EARLY, CLOSED_SUCCESSES, CLOSED_FAILURES = range(LATE + 1, LATE + 4)
SLOTS = LATE + 4
DECIDED = (SUCCESSES, FAILURES)
SHUT = (CLOSED_SUCCESSES, CLOSED_FAILURES)
SETTLED = (*DECIDED, MISSING)
EVERYONE = (*SETTLED, PENDING)

# With fewer in a period, a small trial would have nobody to compare a patient with.
_LEAST_UNITS_AN_ARM = 20
_MOST_CELLS = 200_000
_FALSE_MOVES = 1e-4
_CLASSES = 256 * BANDS


class Table(NamedTuple):
    """Effective counts, each [stratum, arm]."""

    units: Floats
    hits: Floats

    def reversed(self) -> Table:
        return Table(self.units, self.units - self.hits)


def effective(sums: Floats, units: tuple[int, ...], hits: tuple[int, ...]) -> Table:
    """Of the units in some slots, and of the part of them in others."""
    table = Table(np.zeros(sums.shape[:2]), np.zeros(sums.shape[:2]))
    _effective(sums, sum(1 << slot for slot in units), sum(1 << slot for slot in hits), *table)
    return table


@kernel
def _effective(sums: Floats, unit_slots: int, hit_slots: int, units: Floats, hits: Floats) -> None:
    for stratum in range(len(sums)):
        for arm in range(sums.shape[1]):
            weight = squares = hit = 0.0
            for slot in range(SLOTS):
                weight += sums[stratum, arm, slot, 0] * (unit_slots >> slot & 1)
                squares += sums[stratum, arm, slot, 1] * (unit_slots >> slot & 1)
                hit += sums[stratum, arm, slot, 0] * (hit_slots >> slot & 1)
            if weight > 0 and squares > 0:
                units[stratum, arm] = weight / squares * weight
                hits[stratum, arm] = weight / squares * min(max(hit, 0.0), weight)


def weigh_up(places: Ints, rows: Rows, count: int, arms: int) -> Floats:
    """Sums by the arm assigned. Cells whose place is negative are left out."""
    sums = np.zeros((count, arms, SLOTS, 2))
    _weigh_up(places, rows, sums)
    return sums


@kernel
def _weigh_up(places: Ints, rows: Rows, sums: Floats) -> None:
    for at in range(len(rows)):
        state = rows[at, STATE]
        if state & MOVED or not 0 <= places[at] < len(sums):
            continue
        shut = state & (0xFFFF * (state >> CLOSED & 1) | 0xFFFF * (state >> FIELDS + CLOSED & 1) << FIELDS)
        for slot in range(SLOTS):
            field = tallies.NAMED_EARLY if slot == NAMED_EARLY else slot
            sign = sign_in(state, field) if slot <= NAMED_EARLY else sign_in(shut, slot - CLOSED_SUCCESSES)
            if sign:
                sums[places[at], rows[at, ARM], slot, 0] += sign * rows[at, SUM]
                sums[places[at], rows[at, ARM], slot, 1] += sign * rows[at, SQUARES]


class Strata:
    """In order of time. All metrics of an experiment share them."""

    def __init__(self, silent: Rows, enrolled: Spans, is_real: list[bool], planned_units: int | None) -> None:
        """`silent` are the SILENT cells of the periods. Arms that are false in `is_real` are left out."""
        self._is_real, self._splits = np.array(is_real, bool), 256
        total, before = int(enrolled[:, SIZE].sum()), enrolled[:, SIZE].cumsum() - enrolled[:, SIZE]
        # The first `planned_units` keep the periods that they had, whatever follows.
        units = np.where(before < (planned_units or 0), min(total, planned_units or 0), total)
        self.periods = spans.join(enrolled, np.maximum(units // PARTS, _LEAST_UNITS_AN_ARM * sum(is_real)))

        counted = silent[:, STATE] >> ASSIGNED & 1
        units, weights, squares, weighed = (
            np.bincount(silent[:, ARM], column * counted, len(is_real))[self._is_real]
            for column in (*silent[:, UNITS:].T, silent[:, UNITS] * (silent[:, SUM] > 0))
        )
        weigh_alike = bool(((weighed == units) & (units * squares <= weights**2 * (1 + 1e-9))).all())
        # With two arms the probability tells the weights, if the two arms' probabilities add up to 1.
        whole = len(units) == 2 and (abs(weights / WEIGHT_SCALE - weighed.sum()) < 0.15 * weighed.sum()).any()
        self._mirrored = int(self._is_real.argmax()) if whole else None
        self._keys = distinct(keys := self._keys_of(silent))
        if len(self._keys) * len(is_real) > _MOST_CELLS:
            self._splits = max(_MOST_CELLS // (2 * len(self.periods) * len(is_real)), 1)
            self._keys = distinct(keys := self._keys_of(silent))
        self.period_of = self._keys // _CLASSES
        """[stratum]"""
        self.silent = self._sums(silent, keys)
        self.shares_are_steady = weigh_alike and not _shares_moved(effective(self.silent, EVERYONE, ()).units)
        """Each arm logged one probability or none, and its share shows no sign of having moved."""
        self.is_one_second = len(enrolled) == 1

    @property
    def ends_ms(self) -> Ints:
        return (self.periods[:, START] + (1 << self.periods[:, SHIFT])) * 1000

    def by_period(self, values: Floats) -> Floats:
        """The sum of a figure for each stratum."""
        return np.bincount(self.period_of, values, len(self.periods)).astype(float)

    def sums(self, own: Rows) -> Floats:
        """Of the metric with these cells of the periods."""
        return self.silent + self._sums(own, self._keys_of(own))

    def _sums(self, rows: Rows, keys: Ints) -> Floats:
        places = np.where(self._is_real[rows[:, ARM]], self._keys.searchsorted(keys), -1)
        return weigh_up(places, rows, len(self._keys), len(self._is_real))

    def _keys_of(self, rows: Rows) -> Ints:
        periods = self.periods[:, START].searchsorted(spans.spans_of(rows)[:, START], "right") - 1
        split, band = np.divmod(rows[:, STATE] >> CLASS_SHIFT, BANDS)
        if self._mirrored is None:
            band = band > 0
        else:
            band = np.where(rows[:, ARM] == self._mirrored, band, (2 * EVEN - band) % BANDS)
        return np.asarray(periods * _CLASSES + split % self._splits * BANDS + band)


def _shares_moved(units: Floats) -> bool:
    """Whether the arms' shares differ between strata: Pearson's test, scaled for sparse tables."""
    units = units[units.any(axis=1)][:, units.any(axis=0)]
    freedom = (len(units) - 1) * (units.shape[1] - 1)
    if not units.size or not freedom:
        return False
    rows, shares = units.sum(axis=1), units.sum(axis=0) / units.sum()
    expected = rows[:, None] * shares
    excess = (1 / shares).sum() - len(shares) ** 2 - 2 * len(shares) + 2  # Haldane 1937
    scale = 1 + max(excess * (1 / rows).sum() / (2 * freedom), 0)
    return bool(((units - expected) ** 2 / expected).sum() > scale * chdtri(freedom / scale, _FALSE_MOVES))
