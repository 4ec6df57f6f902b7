"""Adds up the shards' tallies of one experiment into evidence."""

from collections.abc import Mapping
from operator import itemgetter

import numpy as np

from betastream import tallies
from betastream.definitions.model import Experiment
from betastream.events.facts import DEFAULT_METRIC
from betastream.posterior.evidence import Counts, Detail, Ints
from betastream.tallies import (
    AGE_BINS,
    ARM,
    ASSIGNED,
    CROSSOVERS,
    FACET,
    FAILURES,
    FIELDS,
    HEARD,
    INDEX,
    METRIC,
    PENDING,
    SILENT,
    SUCCESSES,
    Rows,
    add_up,
    name_id,
)


def gather_counts(experiment: Experiment, rows: Rows, names: Mapping[int, str]) -> Counts:
    """`names` gives the name of each id in the rows."""
    metric_ids, arm_ids = rows[:, METRIC : ARM + 1].T.tolist()
    declared = {name_id(arm): arm for arm in experiment.arms}
    arms = sorted(({arm: names[arm] for arm in set(arm_ids)} | declared).items(), key=itemgetter(1))
    arm_at = {arm: at for at, (arm, _) in enumerate(arms)}
    metric_at = {metric: at for at, metric in enumerate(dict.fromkeys([SILENT, *metric_ids]))}
    cells = [
        metric_at[metric] * len(arms) + arm_at[arm] for metric, arm in zip(metric_ids, arm_ids, strict=True)
    ]
    sums = add_up(np.array(cells, np.intp), rows, len(metric_at) * len(arms))
    sums = sums.reshape(len(metric_at), -1, FIELDS)
    sums[1:] += sums[0]

    heard = sums[:, :, HEARD].tolist()
    listed = {names[metric] for metric, at in metric_at.items() if any(heard[at])}.union(experiment.metrics)
    metrics = {name: sums[metric_at.get(name_id(name), 0)] for name in sorted(listed or [DEFAULT_METRIC])}
    if all(sums[0, :, ASSIGNED].tolist()):
        return Counts([name for _, name in arms], sums[0], metrics)
    counted = sums[:, :, [ASSIGNED, CROSSOVERS]].sum(axis=(0, 2)).tolist()
    present = [count > 0 or arm in declared for count, (arm, _) in zip(counted, arms, strict=True)]
    return Counts(
        [name for (_, name), kept in zip(arms, present, strict=True) if kept],
        sums[0][present],
        {name: counts[present] for name, counts in metrics.items()},
    )


def gather_detail(metric: str, arms: list[str], rows: Rows, names: Mapping[int, str]) -> Detail:
    rows = rows[(rows[:, METRIC] == SILENT) | (rows[:, METRIC] == name_id(metric))]
    timeline = rows[rows[:, FACET] == tallies.TIMELINE]
    steps_s, step_at = np.unique(timeline[:, INDEX], return_inverse=True)
    delays = rows[rows[:, FACET] == tallies.DELAY]

    # Detail may be older than the counts, and so hold an arm that they no longer do.
    arm_ids = np.array([name_id(arm) for arm in arms], np.int64)
    rows = rows[np.isin(rows[:, ARM], arm_ids)]
    order = np.argsort(arm_ids)
    rows[:, ARM] = order[np.searchsorted(arm_ids, rows[:, ARM], sorter=order)]

    def by_arm(facet_rows: Rows, places: Ints, count: int) -> Ints:
        sums = add_up(places * len(arms) + facet_rows[:, ARM], facet_rows, count * len(arms))
        return sums.reshape(count, len(arms), FIELDS)

    periods = rows[rows[:, FACET] >= tallies.PERIOD]
    shift, indexes = tallies.common_periods(periods)
    starts, period_at = np.unique(indexes, return_inverse=True)

    grouped = rows[rows[:, FACET] == tallies.GROUP]
    group_ids, group_at = np.unique(grouped[:, INDEX], return_inverse=True)
    groups = [names[group] for group in group_ids.tolist()]
    group_order = sorted(range(len(groups)), key=groups.__getitem__)

    aged = rows[rows[:, FACET] == tallies.AGE]
    ages = by_arm(aged, aged[:, INDEX], AGE_BINS + 1)
    converted = ages[:AGE_BINS, :, SUCCESSES]
    # A unit is at risk in the bin of its conversion, and in each bin that it has lived through.
    leaving = converted + ages[1:, :, PENDING]

    logged = rows[rows[:, FACET] == tallies.PROBABILITY]
    bands, band_at = np.unique(logged[:, INDEX] * len(arms) + logged[:, ARM], return_inverse=True)
    probabilities = add_up(band_at, logged, len(bands))

    return Detail(
        period_ms=1000 << shift,
        period_starts_ms=starts * (1000 << shift),
        periods=by_arm(periods, period_at, len(starts)),
        groups=sorted(groups),
        by_group=by_arm(grouped, group_at, len(groups))[group_order],
        at_risk=leaving[::-1].cumsum(axis=0)[::-1].T,
        converted=converted.T,
        delays=add_up(delays[:, INDEX], delays, tallies.DELAY_BINS)[:, [SUCCESSES, FAILURES]],
        probability_arms=bands % max(len(arms), 1),
        probability_units=probabilities[:, ASSIGNED],
        probability_means=probabilities[:, HEARD] / probabilities[:, ASSIGNED] / tallies.PROBABILITY_SCALE,
        timeline_ms=steps_s * 1000,
        timeline=add_up(step_at, timeline, len(steps_s))[:, [ASSIGNED, HEARD]],
    )
