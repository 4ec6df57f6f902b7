"""What is left of forgotten units: their cells, and the horizon that keeps them from counting twice."""

import cramjam
import msgspec
import numpy as np

from betastream.join.cells.periods import enrolments, lay_spans
from betastream.model import tallies
from betastream.model.spans import spans_of
from betastream.model.tallies import FACET, INDEX, PERIOD, STATE, SUM, UNITS, Rows, merged, pack


class FrozenExperiment(msgspec.Struct, frozen=True, omit_defaults=True):
    horizon_ms: int
    """Every unit enrolled before this is forgotten."""
    archived: bool
    """It takes no more facts at all, until the definitions reopen it."""
    cells: bytes = b""
    totals: bytes = b""
    """Format 1 has this and `detail` in place of `cells`."""
    detail: bytes = b""
    witnesses: bytes = b""
    """The `unit_low` of a few forgotten units."""


class Frozen(msgspec.Struct, frozen=True):
    experiments: dict[str, FrozenExperiment] = {}
    names: list[str] = []
    """Those that the cells refer to."""
    traces: bytes = b""
    """Packed `Traces`."""

    def from_format_1(self) -> Frozen:
        experiments = {
            name: FrozenExperiment(old.horizon_ms, old.archived, pack(_format_1_cells(old)))
            for name, old in self.experiments.items()
        }
        return Frozen(experiments, self.names)


def frozen_cells(rows: Rows, planned_units: int) -> Rows:
    """As few as will hold the same counts, and none that speaks of the present."""
    rows = rows[~np.isin(rows[:, FACET], (tallies.TIMELINE, tallies.COHORT))]
    enrolled = enrolments(rows)
    if enrolled.any() and len(laid := lay_spans(spans_of(rows[enrolled]), planned_units)):
        periods = np.flatnonzero(rows[:, FACET] >= PERIOD)
        starts_s = rows[periods, INDEX] << rows[periods, FACET] - PERIOD
        span = laid[np.maximum(laid["start_s"].searchsorted(starts_s, "right") - 1, 0)]
        within = starts_s >> span["shift"] == span["start_s"] >> span["shift"]
        shifts = np.maximum(span["shift"] * within, rows[periods, FACET] - PERIOD)
        rows[periods, FACET], rows[periods, INDEX] = PERIOD + shifts, starts_s >> shifts
    return merged(rows)


def _format_1_cells(old: FrozenExperiment) -> Rows:
    """A row held twelve counts and then a key with no state, and the PERIOD facets began at 6.

    Each count becomes a cell. Periods held no probabilities, so these units compare as if none was logged.
    """
    text = b"".join(map(cramjam.lz4.decompress_block, (old.totals, old.detail)))
    counts, keys = np.hsplit(np.frombuffer(text, "<i8").reshape(-1, 16), [12])
    row, field = counts.nonzero()
    cells = np.zeros((len(row), tallies.WIDTH), np.int64)
    cells[:, :STATE], cells[:, STATE], cells[:, UNITS] = keys[row], 1 << field, counts[row, field]
    cells[cells[:, FACET] >= 6, FACET] += PERIOD - 6
    facet = cells[:, FACET]
    decided = np.isin(field, (tallies.SUCCESSES, tallies.FAILURES, tallies.MISSING))
    cells[decided, STATE] |= 1 << tallies.CLOSED
    weighed = (facet >= PERIOD) | (facet == tallies.GROUP)
    cells[weighed, SUM:] = cells[weighed, UNITS, None] * [tallies.WEIGHT_SCALE, tallies.WEIGHT_SCALE**2]
    logged = facet == tallies.PROBABILITY
    cells[logged, SUM] = counts[row[logged], tallies.HEARD]
    return cells.compress(~logged | (field == tallies.ASSIGNED), axis=0)
