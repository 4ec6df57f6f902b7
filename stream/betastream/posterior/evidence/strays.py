"""Tells real arms from typing errors and producers' bugs, where no `arms` are declared."""

import numpy as np

from betastream.model.spans import SIZE, START
from betastream.model.tallies import ARM, ASSIGNED, LOGGED, STATE, SUM, WEIGHT_SCALE, Rows
from betastream.posterior.evidence.counts import Counts
from betastream.posterior.evidence.gather import enrolments

_BUGS = {"undefined", "null", "NaN", "[object Object]"}
_FEW_UNITS = 30
_TINY = 0.01
# Units that logged their probabilities stand for all the traffic. So much of it accounts for their number.
_ACCOUNTED = 0.2


def plain_strays(counts: Counts) -> set[int]:
    """Those that the totals alone show."""
    units = counts.enrolment[:, ASSIGNED].tolist()
    few = min(_TINY * max(units, default=0), _FEW_UNITS)
    return {arm for arm, name in enumerate(counts.arms) if name in _BUGS or units[arm] < few}


def find_strays(counts: Counts, periods: Rows) -> set[int]:
    """`periods` are the SILENT cells of the periods."""
    strays, units = plain_strays(counts), counts.enrolment[:, ASSIGNED]
    if not (units < _TINY * units.max(initial=0)).any():
        return strays
    pieces, arms = enrolments(periods), periods[:, ARM]
    order = pieces[:, START].argsort()
    firsts_s = np.full(len(units), 1 << 62)
    np.minimum.at(firsts_s, arms, pieces[:, START])
    places = pieces[order, START].searchsorted(firsts_s)
    since, largest_since = (
        np.append(sizes[order][::-1].cumsum()[::-1], 0)[places]
        for sizes in (pieces[:, SIZE], pieces[:, SIZE] * (arms == units.argmax()))
    )
    stood_for = (
        np.bincount(arms, periods[:, SUM] * (periods[:, STATE] >> LOGGED & 1), len(units)) / WEIGHT_SCALE
    )
    trickles = (units < _TINY * largest_since) & (stood_for < _ACCOUNTED * since)
    return strays | set(np.flatnonzero(trickles).tolist())
