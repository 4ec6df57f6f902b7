"""The breakdowns that the checks read, against a plain count."""

import random
from collections import Counter

import numpy as np
import pytest

from betastream.definitions.model import Definitions
from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from betastream.join.cells.table import used
from betastream.join.shard import Room, Shard
from betastream.model import spans, tallies
from betastream.model.facts import FACT, OUTCOME, SUCCESS, Block
from betastream.model.routing import route
from betastream.posterior.evidence.gather import by_facet, enrolments, gather_detail
from tests.feeding import NOW_MS, blocks_of, snapshots
from tests.seeds import some_of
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
    rows = np.concatenate([rows for shard in held for _, parts, _ in shard.changes() for rows in parts])
    names = {tallies.name_id(name): name for shard in held for name in shard.names.names}
    silent, own = (
        by_facet(rows[rows[:, tallies.METRIC] == tallies.name_id(m)], ["a", "b"]) for m in ("", "buy")
    )
    metric, enrolled = (
        held[0].definitions.experiment("e").metric("buy"),
        spans.distinct(enrolments(silent[-1])),
    )
    return gather_detail(metric, 2, silent, own, enrolled, names, NOW_MS)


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
        at_risk = [
            d
            for _, t0, d in mine
            if t0 // 10_000 * 10_000 + 10_000 + end <= NOW_MS and (d is None or d >= start)
        ]
        assert detail.at_risk[1, j] == len(at_risk)
        assert detail.converted[1, j] == sum(d is not None and d < end for d in at_risk)
    assert detail.probability_units.tolist() == [len(units) - len(mine), len(mine)]
    assert detail.probability_means.tolist() == [0.25, 0.25]
    assert detail.timeline[:, 0].sum() == len(units)


def traffic(seed, units=30_000):
    """A launch and then a trickle, under moving weights, with conversions that take their time."""
    random = np.random.default_rng(seed)
    facts = np.zeros(units, FACT)
    facts["unit_high"], facts["unit_low"] = random.integers(2**64, size=(2, units), dtype="u8")
    ages_ms = np.where(
        random.random(units) < 0.7,
        10**8 + random.integers(10**6, size=units),
        random.integers(10**8, size=units),
    )
    facts["experiment"], facts["time_ms"] = 1, NOW_MS - np.sort(ages_ms)[::-1]
    outcomes = facts[random.random(units) < np.linspace(0.1, 0.3, units)]
    outcomes["time_ms"] += random.integers(WINDOW_MS, size=len(outcomes))
    outcomes["kind"], outcomes["label"] = OUTCOME | SUCCESS, 2
    chances = np.linspace(0.2, 0.8, units).round(1)
    is_a = random.random(units) < chances
    facts["arm"], facts["probability"] = np.where(is_a, 3, 4), np.where(is_a, chances, 1 - chances)
    facts["label"] = random.integers(5, 7, size=units)
    both = np.concatenate([facts, outcomes])
    return both[both["time_ms"].argsort()]


def snapshot_of(facts, shards, config, live=False, room=None):
    engine = Engine(
        parse_definitions('[experiments.e]\ncontrol = "a"\n' + config + CONFIG), shards=shards, room=room
    )
    for part in np.array_split(facts, 30):
        engine.add(Block(part, ["", "e", "buy", "a", "b", "x", "y"]))
        if live:
            engine.advance(min(int(part["time_ms"].min()), NOW_MS))
            engine.snapshots()
    engine.advance(NOW_MS)
    return {key: engine.snapshots()[0][key] for key in ("metrics", "periods", "groups", "live", "checks")}


@pytest.mark.parametrize("config", ["", "planned_units = 3000\n"])
@pytest.mark.parametrize("seed", some_of(range(3), one_in=3))
def test_the_detail_is_the_same_in_any_order_on_any_number_of_shards(seed, config):
    facts = traffic(seed)
    expected = snapshot_of(facts, 1, config)
    assert snapshot_of(facts, 4, config, live=True) == expected
    assert snapshot_of(np.random.default_rng(seed).permutation(facts), 3, config, live=True) == expected
    is_sample = facts["unit_low"] % 20 == 0
    is_sample |= facts["time_ms"] > NOW_MS - 10**8
    assert (
        snapshot_of(np.concatenate([facts[is_sample], facts[~is_sample]]), 1, config, live=True) == expected
    )


@pytest.mark.parametrize("config", some_of(["planned_units = 3000\n", ""], one_in=2))
@pytest.mark.parametrize("sampled", [False, True])
def test_the_detail_is_the_same_with_the_units_on_disk(sampled, config):
    facts = traffic(0, 80_000 if sampled else 30_000)
    expected, room = snapshot_of(facts, 1, config), Room(50_000)
    assert snapshot_of(facts, 2, config, True, room) == expected
    assert snapshot_of(np.random.default_rng(0).permutation(facts), 3, config, True, room) == expected
    later_first = facts["time_ms"] > NOW_MS - 10**8
    later_first |= facts["unit_low"] % 20 == 0
    assert (
        snapshot_of(np.concatenate([facts[later_first], facts[~later_first]]), 1, config, True, room)
        == expected
    )


def test_cells_stay_few_however_long_an_experiment_runs():
    shard = Shard(parse_definitions(CONFIG), NOW_MS)
    for part in np.array_split(traffic(0, 200_000), 50):
        shard.add(Block(part, ["", "e", "buy", "a", "b", "x", "y"]))
    ((_, (_, rows), _),) = shard.changes()
    assert len(rows) < 5_000


def test_a_unit_in_many_experiments_is_counted_once_a_block():
    shard = Shard(parse_definitions(""), NOW_MS)
    outcomes = [outcome("bot", experiment=None, timestamp=NOW_MS - n) for n in range(2_000)]
    for block in blocks_of("", [assigned("bot", experiment=n) for n in range(100)], outcomes):
        shard.add(block)
    assert shard.names.used["unreported"].max() < 10
    assert [each["metrics"]["default"]["arms"][0]["successes"] for each in snapshots(shard)] == [1] * 100


def test_a_long_backlog_that_is_reported_as_it_goes_does_not_swell_the_cells():
    shard, rng, sizes = Shard(Definitions()), np.random.default_rng(0), []
    for step in range(400):
        facts = np.zeros(200, FACT)
        facts["unit_high"], facts["unit_low"] = rng.integers(2**64, size=(2, 200), dtype="u8")
        facts["experiment"], facts["arm"] = 1, 2
        facts["time_ms"], facts["read_s"] = (
            1_700_000_000_000 + 1_000 * (200 * step + np.arange(200)),
            1_800_000_000,
        )
        shard.add(Block(facts, ["", "e", "a"]))
        list(shard.changes())
        sizes.append(len(used(shard.cells)))
    assert max(sizes[200:]) < 1.2 * max(sizes[:40])
