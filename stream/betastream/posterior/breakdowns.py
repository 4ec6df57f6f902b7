"""Counts by enrolment period and by group, cut to a size that a chart can show."""

from typing import Any

import numpy as np

from betastream.model.tallies import ARM, ASSIGNED, FAILURES, INDEX, SUCCESSES
from betastream.posterior.comparing.comparison import Comparison, Results
from betastream.posterior.evidence.counts import Detail, Ints
from betastream.posterior.evidence.strata import effective, weigh_up
from betastream.posterior.maths.beta import Shapes
from betastream.posterior.maths.intervals import paired_lifts

MOST_ARMS = 20
MOST_GROUP_CELLS = 3_000


def by_period(arms: list[str], detail: Detail) -> dict[str, Any] | None:
    if not len(detail.periods):
        return None
    starts = np.datetime_as_string(detail.period_starts_ms.astype("datetime64[ms]"), timezone="UTC")
    return {
        "length_ms": detail.period_ms,
        "starts": starts.tolist(),
        **_series(arms, detail.periods[:, :, ASSIGNED], detail.periods),
    }


def by_group(
    arms: list[str], detail: Detail, results: Results, control: int | None, comparison: Comparison
) -> dict[str, Any] | None:
    if not detail.groups:
        return None
    most = MOST_GROUP_CELLS // min(len(arms), MOST_ARMS)
    shown = _largest(detail.group_sizes.sum(axis=1), most)
    series = _series(arms, detail.group_sizes, detail.by_group, shown)
    charted = [arms.index(each["arm"]) for each in series["arms"]]
    lifts = (
        {} if control is None else _group_lifts(arms, detail, results, comparison, shown, charted, control)
    )
    for arm, each in zip(charted, series["arms"], strict=True):
        each["lift"] = [lifts.get((group, arm)) for group in range(len(shown))]
    return {
        "names": [detail.groups[group] for group in shown],
        "omitted_groups": len(detail.groups) - len(shown),
        **series,
    }


def _group_lifts(
    arms: list[str],
    detail: Detail,
    results: Results,
    comparison: Comparison,
    shown: list[int],
    charted: list[int],
    control: int,
) -> dict[tuple[int, int], dict[str, Any]]:
    """By the places of a shown group and an arm.

    Groups are not kept by period. Their units are weighed by probability, and what pooling the periods still
    does to the whole experiment's rates is taken out of each group's.
    """
    places, columns = np.full(len(detail.groups), -1), np.full(len(arms), -1)
    places[shown], columns[charted], columns[control] = range(len(shown)), range(len(charted)), len(charted)
    cells = detail.group_cells[columns[detail.group_cells[:, ARM]] >= 0]
    cells[:, ARM] = columns[cells[:, ARM]]
    sums = weigh_up(places[cells[:, INDEX]], cells, len(shown), len(charted) + 1)
    units, hits = effective(sums, results.slots, results.slots[:1])
    counts = np.stack([hits, units - hits], axis=2).clip(0)
    pairs = np.stack(np.broadcast_arrays(counts[:, :-1], counts[:, -1:]), axis=2)
    if comparison.pairs is not None:
        units, hits = effective(results.sums.sum(axis=0, keepdims=True), results.slots, results.slots[:1])
        pooled = np.stack([hits[0], units[0] - hits[0]], axis=1)[[[arm, control] for arm in charted]]
        pairs *= np.where(pooled > 0, comparison.pairs[charted] / np.maximum(pooled, 1e-9), 1)
    known = np.argwhere(pairs.sum(axis=3).min(axis=2) > 0).tolist()
    prior_of = results.metric.prior_of
    priors: list[Shapes] = [(prior_of(arms[charted[at]]), prior_of(arms[control])) for _, at in known]
    found = paired_lifts([pairs[group, at].tolist() for group, at in known], priors)
    return {
        (group, charted[at]): {"relative": lift["relative"], "interval": lift["interval"]}
        for (group, at), lift in zip(known, found, strict=True)
    }


def _series(
    arms: list[str], sizes: Ints, table: Ints, rows: list[int] | slice = slice(None)
) -> dict[str, Any]:
    shown = _largest(sizes.sum(axis=0), MOST_ARMS)
    columns = (
        np.dstack([sizes[:, shown], table[:, shown, SUCCESSES : FAILURES + 1]])[rows]
        .transpose(1, 2, 0)
        .tolist()
    )
    return {
        "omitted_arms": len(arms) - len(shown),
        "arms": [
            {"arm": arms[arm], "assigned": assigned, "successes": successes, "failures": failures}
            for arm, (assigned, successes, failures) in zip(shown, columns, strict=True)
        ],
    }


def _largest(sizes: Ints, most: int) -> list[int]:
    """Their indexes, in the original order."""
    return sorted(np.argsort(-sizes, kind="stable")[:most].tolist())
