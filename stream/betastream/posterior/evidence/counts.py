"""What the statistics see of one experiment: its shards' tallies, added up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Counts:
    """Exact and current. The last axis of every array is indexed by the fields of `model.tallies`."""

    arms: list[str]
    """Declared, enrolled or counted, sorted by name. Every array's arm axis follows this order."""
    enrolment: Ints
    """[arm, field]: ASSIGNED, CONFLICTS and WITHDRAWALS."""
    metrics: dict[str, Ints]
    """Sorted by name. [arm, field]: SUCCESSES to CROSSOVERS."""


@dataclass(frozen=True)
class Detail:
    """Breakdowns of one metric, by the arm in which units are counted."""

    period_ms: int
    """The shortest power of two seconds that leaves at most MOST_EVEN_PERIODS periods with a unit in them."""
    period_starts_ms: Ints
    """[period], ascending. Periods with no unit are left out."""
    periods: Ints
    """[period, arm, field], by time of enrolment: SUCCESSES to CROSSOVERS, and ASSIGNED."""
    groups: list[str]
    """Sorted. Units with no group are left out."""
    by_group: Ints
    """[group, arm, field]: SUCCESSES and FAILURES."""
    group_sizes: Ints
    """[group, arm]: the units assigned."""
    group_cells: Ints
    """The cells behind `by_group`, with the places of their groups and arms."""
    at_risk: Ints
    """[arm, AGE_BINS]: units that entered the age bin with no success, and are old enough to have left it.
    Only under `missing = "failure"`."""
    converted: Ints
    """[arm, AGE_BINS]: those of `at_risk` that succeeded in the bin."""
    probability_arms: Ints
    """[row]: an arm's index. A row holds its units whose logged probabilities lie within 9% of each other."""
    probability_units: Ints
    """[row]: how many, withdrawn ones too. Units that logged no probability are in no row."""
    probability_means: NDArray[np.float64]
    """[row]: their mean logged probability, which may be 0."""
    timeline_ms: Ints
    """[step], ascending: where each step starts. A step is 1 s long, or up to a quarter of its age.
    Forgotten units are left out."""
    timeline: Ints
    """[step, 2]: units enrolled in the step, and units whose deciding outcome is dated in it (under
    `missing = "failure"`, their first success, pending or not)."""
    lags: Ints
    """[step, bits]: those outcomes, by the bit length of half the seconds that they took to reach us."""
