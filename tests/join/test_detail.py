"""The breakdowns that the checks read, against a plain count."""

import random
from collections import Counter

import pytest

from betastream import tallies
from betastream.definitions.reader import parse_definitions
from betastream.events.routing import route
from betastream.join.scan import Scan
from betastream.join.shard import Shard
from betastream.posterior.gather import gather_detail
from tests.feeding import NOW_MS, blocks_of
from tests.worker.steps import assigned, outcome

WINDOW_MS = 500_000
CONFIG = '[experiments.e.metrics.buy]\nmissing = "failure"\nwindow = "500s"\n'


def detail_of(units, shards):
    assignments = [
        assigned(n, arm=a, group=g, probability=0.25, timestamp=t) for n, (a, g, t, _) in enumerate(units)
    ]
    outcomes = [
        outcome(n, metric="buy", timestamp=t + d) for n, (_, _, t, d) in enumerate(units) if d is not None
    ]
    held = [Shard(parse_definitions(CONFIG), NOW_MS) for _ in range(shards)]
    for block in blocks_of(CONFIG, assignments, outcomes):
        for number, part in route(block, shards):
            held[number].add(part)
    parts = [p for s in held for _, tally in Scan(s, s.names.used["units"] > 0).tallies() for p in tally]
    names = {tallies.name_id(name): name for shard in held for name in shard.names.names}
    return gather_detail("buy", ["a", "b"], tallies.unpack(parts), names)


@pytest.mark.parametrize("shards", [1, 7])
@pytest.mark.parametrize("seed", range(3))
def test_periods_groups_and_ages_equal_a_plain_count(seed, shards):
    rng = random.Random(seed)
    units = [
        (
            rng.choice("ab"),
            rng.choice(["x", "y", None]),
            NOW_MS - rng.randrange(3 * WINDOW_MS),
            rng.randrange(2 * WINDOW_MS) if rng.random() < 0.5 else None,
        )
        for _ in range(2_000)
    ]
    detail = detail_of(units, shards)
    mine = [(group, t0, delay) for arm, group, t0, delay in units if arm == "b"]
    converted = [(g, t0) for g, t0, d in mine if d is not None and d <= WINDOW_MS and t0 + WINDOW_MS < NOW_MS]

    assert detail.period_ms == 32_000
    by_period = Counter(t0 // 32_000 * 32_000 for _, t0 in converted)
    assert detail.periods[:, 1, tallies.SUCCESSES].tolist() == [by_period[s] for s in detail.period_starts_ms]
    assert detail.groups == ["x", "y"]
    assert detail.by_group[1, 1, tallies.SUCCESSES] == sum(group == "y" for group, _ in converted)
    for j in range(tallies.AGE_BINS):
        start, end = j * 10_000, (j + 1) * 10_000
        at_risk = [d for _, t0, d in mine if t0 + end < NOW_MS and (d is None or d >= start)]
        assert detail.at_risk[1, j] == len(at_risk)
        assert detail.converted[1, j] == sum(d is not None and d < end for d in at_risk)
    assert detail.probability_units.tolist() == [len(units) - len(mine), len(mine)]
    assert detail.probability_means.tolist() == [0.25, 0.25]
    assert detail.timeline[:, 0].sum() == len(units)
