"""Tells whether forgotten units come back, and so count twice, by remembering a few of them.

An experiment's witnesses are the forgotten units with the lowest hashes, which makes them a fair sample.
"""

from typing import NamedTuple

import numpy as np

from betastream.join.shard import Shard
from betastream.join.store.layout import Array
from betastream.model.facts import ABSENT

_MOST = 64


class Returns(NamedTuple):
    came_back: int
    witnesses: int


def fewest(codes: Array, units: Array) -> tuple[Array, Array]:
    """Those of these forgotten enrolments that may be witnesses. One forgotten again is in twice."""
    order = np.lexsort((units, codes))
    codes, units = codes[order], units[order]
    is_new = np.ones(len(codes), bool)
    is_new[1:] = (codes[1:] != codes[:-1]) | (units[1:] != units[:-1])
    ranks = is_new.cumsum()
    kept = (is_new | np.roll(is_new, 1)) & (ranks - ranks[codes.searchsorted(codes)] < _MOST)
    return codes[kept], units[kept]


def returns(shard: Shard) -> dict[str, Returns]:
    """For each experiment that has forgotten units, and is not archived."""
    sampled = {
        name: np.unique(np.frombuffer(each.witnesses, "<i8"), return_counts=True)
        for name, each in shard.frozen.experiments.items()
        if each.witnesses and name not in shard.archived
    }
    if not sampled:
        return {}
    everyone = np.concatenate([units for units, _ in sampled.values()])
    shard.load(everyone)
    entries = shard.units.entries
    entries = entries[entries["unit_low"] <= everyone.max()]
    entries = entries[np.isin(entries["unit_low"], everyone) & (entries["arm"] != ABSENT)]
    found = {}
    for code, (name, (units, times)) in zip(shard.names.codes(list(sampled)), sampled.items(), strict=True):
        is_here = np.isin(units, entries["unit_low"][entries["experiment"] == code])
        found[name] = Returns(int(np.count_nonzero(is_here | (times > 1))), len(units))
    return found
