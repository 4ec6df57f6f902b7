"""What a shard lets go of, and that letting go never changes a count."""

import asyncio
import random
from types import SimpleNamespace

import numpy as np
import pytest

from betastream.definitions.reader import parse_definitions
from betastream.join.retention.sweep import Sweep
from betastream.join.retention.witnesses import returns
from betastream.join.saving import stored_facts
from betastream.join.shard import Room, Shard
from betastream.join.store.layout import FORGOTTEN, STORED
from betastream.model import stored
from betastream.model.routing import select
from betastream.model.wire import FactsRecord
from betastream.worker.changelog.recovery import Progress
from betastream.worker.changelog.saver import Saver
from tests import generate, reference
from tests.feeding import NOW_MS, blocks_of, snapshots
from tests.worker.steps import assigned, outcome

HOUR_MS = 3_600_000
FORGETFUL = '[defaults]\nwindow = "1h"\nforget_after = "1h"\n'


@pytest.fixture(params=["in memory", "on disk"])
def shard_with(request):
    def make(config, assignments=(), outcomes=(), clock_ms=NOW_MS, shard=None):
        on_disk = request.param == "on disk"
        shard = shard or Shard(parse_definitions(config), room=Room(0) if on_disk else None)
        for block in blocks_of(config, assignments, outcomes):
            shard.add(block)
        if on_disk:
            shard.spill()
        shard.advance(clock_ms)
        return shard

    return make


def restored(shard):
    new = Shard(shard.definitions, shard.clock_ms, shard.frozen, shard.room)
    for block in stored_facts(shard):
        new.add(select(block))
    return new


def only_arm(shard):
    return snapshots(shard)[0]["metrics"]["default"]["arms"][0]


@pytest.mark.parametrize("seed", range(24))
def test_a_shard_rebuilt_from_its_stored_facts_counts_alike_under_any_definitions(seed, shard_with):
    scenario, other = generate.scenario(seed, units=40), generate.scenario(seed + 1_000)
    shard = shard_with(scenario.config, scenario.assignments, scenario.outcomes, scenario.as_of_ms)
    rebuilt = Shard(shard.definitions, shard.clock_ms, room=shard.room)
    blocks = [select(block) for block in stored_facts(shard)]
    for block in random.Random(seed).sample(blocks, len(blocks)):
        rebuilt.add(block)
    assert reference.counts_in(snapshots(rebuilt)) == scenario.counts()

    rebuilt.define(parse_definitions(other.config))
    scenario.config = other.config
    assert reference.counts_in(snapshots(rebuilt)) == scenario.counts()


@pytest.mark.parametrize("seed", range(24))
def test_forgetting_in_stages_with_a_full_replay_after_each_changes_no_count(seed, shard_with):
    scenario = generate.scenario(seed, units=40)
    config = '[defaults]\nwindow = "10m"\nforget_after = "1s"\n' + ('missing = "failure"' if seed % 2 else "")
    shard = shard_with(config, scenario.assignments, scenario.outcomes, 0)
    for minutes in (10.5, 11.5, 60):
        shard.advance(clock_ms := generate.START_MS + int(minutes * 60_000))
        shard = restored(shard) if seed % 3 == 0 else shard
        before = snapshots(shard)
        shard = Sweep(shard).carry_out()
        expected = reference.count(config, scenario.assignments, scenario.outcomes, clock_ms)
        assert reference.counts_in(snapshots(shard)) == expected
        assert [each["periods"] for each in snapshots(shard)] == [each["periods"] for each in before]
        shard = restored(shard) if seed % 3 == 1 else shard
        shard_with(config, scenario.assignments, scenario.outcomes, clock_ms, shard)
        assert reference.counts_in(snapshots(shard)) == expected
    assert not any(units.entries["arm"].any() for units, _ in shard.parts())
    assert not shard.traces


def test_a_forgotten_unit_is_frozen_and_is_new_if_assigned_again(shard_with):
    shard = shard_with(FORGETFUL, [assigned(1), assigned(2)], [outcome(1, experiment=None)])
    shard = Sweep(shard).carry_out()
    assert shard.size_facts == 0

    (again,) = blocks_of(FORGETFUL, [assigned(1)])
    assert shard.add(again).tolist() == [FORGOTTEN]
    shard_with(FORGETFUL, [assigned(1, timestamp=NOW_MS)], [outcome(2)], shard=shard)
    shard.define(parse_definitions(FORGETFUL + 'missing = "failure"\nprior = [5, 5]\n'))
    arm = only_arm(shard)
    assert (arm["successes"], arm["missing"], arm["pending"], arm["alpha"]) == (1, 1, 1, 6)


def test_forgotten_units_that_come_back_are_noticed_even_once_they_are_forgotten_again(shard_with):
    shard = Sweep(shard_with(FORGETFUL, map(assigned, range(40)))).carry_out()
    strangers = [assigned(n, timestamp=NOW_MS) for n in range(200, 220)]
    elsewhere = [assigned(n, experiment="f", timestamp=NOW_MS) for n in range(50)]
    assert returns(shard_with(FORGETFUL, strangers + elsewhere, shard=shard)) == {"e": (0, 40)}
    for hours in (0, 3, 6):
        shard_with(
            FORGETFUL, [assigned(n, timestamp=NOW_MS + hours * HOUR_MS) for n in range(30)], shard=shard
        )
        assert returns(shard)["e"].came_back == 30
        shard.advance(NOW_MS + (hours + 3) * HOUR_MS)
        shard = restored(Sweep(shard).carry_out())
    assert returns(shard) == {"e": (30, 60), "f": (0, 50)}


def test_only_a_few_forgotten_units_are_remembered(shard_with):
    shard = Sweep(shard_with(FORGETFUL, map(assigned, range(5_000)))).carry_out()
    shard_with(FORGETFUL, [assigned(n, timestamp=NOW_MS) for n in range(2_500)], shard=shard)
    came_back, witnesses = returns(shard)["e"]
    assert witnesses < 100
    assert came_back / witnesses == pytest.approx(0.5, abs=0.2)


def twice(units, again_ms=NOW_MS - 1_500):
    return [assigned(n, timestamp=ms) for n in units for ms in (NOW_MS - 3 * HOUR_MS, again_ms)]


def test_units_assigned_twice_and_forgotten_are_new_only_if_they_come_back(shard_with):
    shard = Sweep(shard_with(FORGETFUL, twice(range(100)))).carry_out()
    assert shard.size_facts == 0
    assert only_arm(shard_with(FORGETFUL, twice(range(100)), shard=shard))["units"] == 100

    back = [assigned(0, timestamp=NOW_MS - 1_499), assigned("new", timestamp=NOW_MS - 2_000)]
    assert only_arm(shard_with(FORGETFUL, twice(range(100)) + back, shard=shard))["units"] == 102

    shard_with(FORGETFUL, [assigned(0, timestamp=NOW_MS + HOUR_MS)], (), NOW_MS + 2 * HOUR_MS, shard)
    shard = Sweep(shard).carry_out()
    assert len(shard.traces) == 1
    assert (
        only_arm(shard_with(FORGETFUL, [assigned(0, timestamp=NOW_MS + HOUR_MS)], shard=shard))["units"]
        == 102
    )


def test_traces_go_once_the_horizon_passes_them_or_their_experiment_is_archived(shard_with):
    shard = Sweep(shard_with(FORGETFUL, twice(range(5)))).carry_out()
    assert (len(shard.traces), Sweep(shard).facts) == (5, 0)
    archived = restored(shard)
    archived.define(parse_definitions("[experiments.e]\narchived = true\n"))
    shard.advance(NOW_MS + 2 * HOUR_MS)
    for each in (shard, archived):
        assert Sweep(each).facts == 5
        swept = Sweep(each).carry_out()
        swept.define(parse_definitions(""))
        assert not swept.traces
        assert only_arm(shard_with("", twice(range(5)), shard=swept))["units"] == 5


def test_a_trace_bars_only_its_own_unit_and_experiment_and_only_up_to_its_own_time(shard_with):
    events = twice(["slow"], NOW_MS - 60_000) + twice(["fast"], NOW_MS + HOUR_MS)
    shard = Sweep(Sweep(shard_with(FORGETFUL, events, clock_ms=0)).carry_out()).carry_out()
    shard.advance(NOW_MS)
    shard = Sweep(shard).carry_out()
    back = [assigned(unit, experiment=name, timestamp=NOW_MS) for unit in ("slow", "fast") for name in "ef"]
    (block,) = blocks_of(FORGETFUL, back)
    assert (shard.add(block) == FORGOTTEN).tolist() == [False, False, True, False]


def test_repeats_that_only_saves_have_seen_are_barred_after_a_restart(shard_with):
    written = []

    async def write(start, end, head, blocks):
        written.extend(stored.encode(FactsRecord.of(block)) for block in blocks)

    progress = Progress(Shard(parse_definitions(FORGETFUL)))
    saver = Saver(SimpleNamespace(write=write, saves={}), progress)
    exposures = [twice(range(300))[start::2] for start in (0, 1)]
    for offset, events in enumerate(exposures):
        (block,) = blocks_of(FORGETFUL, events)
        fates = progress.take(FactsRecord.of(block), offset, NOW_MS)
        if len(new := np.flatnonzero(fates == STORED)):
            saver.add(select(block, new))
        asyncio.run(saver.save())
    blocks = [stored.decode(record, FactsRecord, "units").block for record in written]
    assert sum(len(block.facts) for block in blocks) == 301

    shard = Shard(progress.shard.definitions, NOW_MS)
    for block in blocks:
        shard.add(block)
    shard = Sweep(shard).carry_out()
    assert only_arm(shard_with(FORGETFUL, twice(range(300)), shard=shard))["units"] == 300


def test_an_unmatched_outcome_is_held_from_when_it_was_read_and_a_matched_one_for_good(shard_with):
    config = '[defaults]\nhold = "1h"\n'
    early = outcome("known", experiment=None, timestamp="2020-01-01")
    shard = shard_with(config, [assigned("known")], [early, outcome("stranger")], NOW_MS + HOUR_MS)
    assert (Sweep(shard).facts, shard.unmatched.outcomes) == (0, 1)

    shard.advance(NOW_MS + HOUR_MS + 3_000)
    shard = Sweep(shard).carry_out()
    assert (shard.size_facts, shard.unmatched.outcomes, only_arm(shard)["early"]) == (2, 0, 1)


def test_an_archived_experiment_keeps_its_counts_and_takes_no_facts_or_names(shard_with):
    config = "[experiments.e]\narchived = true\n"
    shared = outcome(1, experiment=None)
    shard = shard_with(config, [assigned(1), assigned(2), assigned(1, experiment="f")], [shared])
    assert not snapshots(shard)[0]["archived"]
    shard = Sweep(shard).carry_out()
    shard_with(config, [assigned(3, arm="stray", timestamp=NOW_MS)], [outcome(2)], shard=shard)

    assert [(each["archived"], each["arms"][0]["assigned"]) for each in snapshots(shard)] == [
        (True, 2),
        (False, 1),
    ]
    assert [each["metrics"]["default"]["arms"][0]["successes"] for each in snapshots(shard)] == [1, 1]
    assert shard.size_facts == 2
    assert "stray" not in shard.names.names


def test_a_reopened_experiment_takes_new_units_but_never_its_old_ones(shard_with):
    shard = Sweep(shard_with("[experiments.e]\narchived = true\n", twice([1]))).carry_out()
    shard.define(parse_definitions(""))
    shard_with("", [*twice([1]), assigned(2, timestamp=NOW_MS)], shard=shard)
    assert only_arm(shard)["units"] == 2


def test_repeated_exposures_take_no_memory(shard_with):
    shard = shard_with("", [assigned("bot", timestamp=1_770_000_000 + n) for n in range(5_000)])
    assert shard.size_facts == 1
    assert (
        sum(len(block.facts) for block in stored_facts(shard)) == 2
    )  # its first, and the mark of all repeats
