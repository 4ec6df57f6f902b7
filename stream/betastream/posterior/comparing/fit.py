"""Takes the rise and fall that all arms share out of their counts, and keeps what they show side by side."""

import numpy as np

from betastream.posterior.evidence.strata import Table
from betastream.posterior.maths.beta import Floats
from betastream.runtime.jit import kernel

_MOST_ROUNDS, _FEWEST_ROUNDS, _MOST_STEPS = 300, 25, 1_000_000


def levelled(table: Table) -> Floats:
    """[arm, (hits, misses)], as if every arm had had the same share of each stratum.

    The rarer outcome is fitted as units * the arm's rate * the stratum's level. An arm's counts are then
    scaled down to the part of its information that it shares with other arms.
    """
    if 2 * table.hits.sum() > table.units.sum():
        return levelled(Table(table.units, np.maximum(table.units - table.hits, 0)))[:, ::-1]
    counts = np.zeros((table.units.shape[1], 2))
    rounds = min(max(_MOST_STEPS // (table.units.size + 1), _FEWEST_ROUNDS), _MOST_ROUNDS)
    _level(*table, rounds, np.ones(len(table.units)), np.zeros((4, len(counts))), counts)
    return counts


@kernel
def _level(units: Floats, hits: Floats, rounds: int, levels: Floats, work: Floats, counts: Floats) -> None:
    exposures, totals, rates, together = work[0], work[1], work[2], work[3]
    strata, arms = units.shape
    for stratum in range(strata):
        for arm in range(arms):
            exposures[arm] += units[stratum, arm]
            totals[arm] += hits[stratum, arm]
    all_units, all_hits = exposures.sum(), totals.sum()
    for _ in range(rounds if all_hits > 0 else 0):
        for arm in range(arms):
            rates[arm] = (totals[arm] + 0.5) / (exposures[arm] + 0.5 * all_units / all_hits)
            exposures[arm] = 0
        moved = 0.0
        for stratum in range(strata):
            seen = expected = 0.0
            for arm in range(arms):
                seen, expected = seen + hits[stratum, arm], expected + units[stratum, arm] * rates[arm]
            level = seen / expected if expected > 0 else 0.0
            moved, levels[stratum] = max(moved, abs(level - levels[stratum])), level
            for arm in range(arms):
                exposures[arm] += units[stratum, arm] * level
        scale = all_units / exposures.sum()
        for arm in range(arms):
            exposures[arm] *= scale
        if moved < 1e-6:
            break
    for arm in range(arms):
        rates[arm] = 0  # from here on, its units by their level
    for stratum in range(strata):
        size = units[stratum].sum()
        for arm in range(arms if size > 0 else 0):
            rates[arm] += units[stratum, arm] * levels[stratum]
            together[arm] += units[stratum, arm] * levels[stratum] * (1 - units[stratum, arm] / size)
    size = rates.sum()
    for arm in range(arms):
        pooled = rates[arm] * (1 - rates[arm] / size) if size > 0 else 0.0
        kept = min(together[arm] / pooled, 1.0) if pooled > 1e-9 else 1.0
        counts[arm, 0], counts[arm, 1] = kept * totals[arm], kept * max(exposures[arm] - totals[arm], 0.0)


def paired(table: Table, base: int) -> Floats:
    """[arm, (itself, `base`), (hits, misses)]: plain counts that say what the strata say of each pair.

    Their ratio is Mantel and Haenszel's (1959), and they are as many as its variance warrants.
    """
    pairs = np.zeros((table.units.shape[1], 2, 2))
    _pair(*table, base, pairs)
    return pairs


@kernel
def _pair(units: Floats, hits: Floats, base: int, pairs: Floats) -> None:
    for arm in range(len(pairs)):
        total = own = theirs = 0.0
        for stratum in range(len(units)):
            n, m = units[stratum, arm], units[stratum, base]
            if n > 0 and m > 0:
                total += n * m / (n + m)
                own, theirs = (
                    own + hits[stratum, arm] * m / (n + m),
                    theirs + hits[stratum, base] * n / (n + m),
                )
        for side in range(2 if total > 0 else 0):
            rate, pair_rate = (theirs if side else own) / total, (own + theirs) / (2 * total)
            flip = pair_rate > 0.5
            rare, other_rare = abs(flip - rate), abs(flip - (2 * pair_rate - rate))
            spread = plain = 0.0
            for stratum in range(len(units)):
                n, m = units[stratum, base if side else arm], units[stratum, arm if side else base]
                if n > 0 and m > 0:
                    seen = abs(flip * (n + m) - hits[stratum, arm] - hits[stratum, base])
                    fitted = min(seen * rare / max(n * rare + m * other_rare, 1e-12), 1.0)
                    share = n * (m / (n + m)) ** 2
                    spread, plain = spread + share * fitted / max(rare, 1e-12), plain + share
            size = total * total / (spread if spread > 1e-12 else plain)
            pairs[arm, side, 0], pairs[arm, side, 1] = size * rate, size * max(1 - rate, 0.0)
