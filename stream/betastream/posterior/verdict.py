"""Names a winner by an e-process stratified by enrolment period.

Arms are compared only within a period, so a drift that all share cannot pass for a difference, even when
the weights have moved with it.
"""

import math
from typing import Any

import numpy as np

from betastream.posterior.evalues import EFFECTS, log10, log_contrast, log_mean_exp
from betastream.posterior.evidence import Ints

FALSE_WINNERS = 0.05
_CANDIDATES = 3


def judge(arms: list[str], wins: Ints, units: Ints) -> dict[str, Any]:
    """`wins` and `units` are [settled period, arm]; a win is the outcome that is wanted."""
    if len(arms) < 2:
        return no_verdict("undecided", "There are no two arms to compare.")
    if not units.any():
        return no_verdict("undecided", "No enrolment period has settled with an outcome yet.")
    leader, rival, log_e = _leader(wins, units)
    needed = math.log(len(arms) / FALSE_WINNERS)
    won = log_e >= needed
    return {
        "state": "winner" if won else "undecided",
        "leader": arms[leader],
        "log10_e": log10(log_e),
        "log10_e_needed": log10(needed),
        "message": f"{arms[leader]} beats every other arm."
        if won
        else f"{arms[leader]} leads, but the evidence that it beats {arms[rival]} is not yet enough.",
    }


def no_verdict(state: str, message: str) -> dict[str, Any]:
    return {"state": state, "leader": None, "log10_e": None, "log10_e_needed": None, "message": message}


def _leader(wins: Ints, units: Ints) -> tuple[int, int, float]:
    """The arm to test, its closest rival, and the evidence against that rival.

    Only an arm ahead in all its pairs can win, so one row of the table of pairs is enough. Start from the
    arm furthest above its periods' rates, and move to any rival that is ahead of it.
    """
    pooled = wins.sum(axis=1, keepdims=True) / np.maximum(units.sum(axis=1, keepdims=True), 1)
    seen = units.sum(axis=0)
    leader = int(np.where(seen, (wins - units * pooled).sum(axis=0) / (seen + 10), -np.inf).argmax())
    for _ in range(_CANDIDATES):
        pair_rate = (wins[:, [leader]] + wins) / np.maximum(units[:, [leader]] + units, 1)
        ahead = (wins[:, [leader]] - units[:, [leader]] * pair_rate).sum(axis=0)
        if ahead.min() > -1e-9:
            break
        leader = int(ahead.argmin())
    own_wins, own_units = wins[:, [leader]], units[:, [leader]]
    bets = log_contrast(own_wins, own_units, own_wins + wins, own_units + units, EFFECTS)
    against = log_mean_exp(bets.sum(axis=0), axis=1)
    against[leader] = np.inf
    rival = int(against.argmin())
    return leader, rival, float(against[rival])
