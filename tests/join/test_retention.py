"""What a shard lets go of, and that letting go never changes a count."""

import random

import numpy as np
import pytest

from betastream.definitions.reader import parse_definitions
from betastream.events.routing import select
from betastream.join.counting import FORGOTTEN
from betastream.join.retention import Sweep, stored_facts, unmatched
from betastream.join.shard import Shard
from tests import generate, reference
from tests.feeding import NOW_MS, blocks_of, snapshots
from tests.worker.steps import assigned, outcome

HOUR_MS = 3_600_000
FORGETFUL = '[defaults]\nwindow = "1h"\nforget_after = "1h"\n'


def shard_with(config, assignments=(), outcomes=(), clock_ms=NOW_MS, shard=None):
    shard = shard or Shard(parse_definitions(config))
    for block in blocks_of(config, assignments, outcomes):
        shard.add(block)
    shard.advance(clock_ms)
    return shard


def only_arm(shard):
    return snapshots(shard)[0]["metrics"]["default"]["arms"][0]


@pytest.mark.parametrize("seed", range(40))
def test_a_shard_rebuilt_from_its_stored_facts_counts_alike_under_any_definitions(seed):
    scenario, other = generate.scenario(seed, units=40), generate.scenario(seed + 1_000)
    shard = shard_with(scenario.config, scenario.assignments, scenario.outcomes, scenario.as_of_ms)
    rebuilt = Shard(shard.definitions, shard.clock_ms)
    blocks = [select(block) for block in stored_facts(shard)]
    for block in random.Random(seed).sample(blocks, len(blocks)):
        rebuilt.add(block)
    assert reference.counts_in(snapshots(rebuilt)) == scenario.counts()

    rebuilt.define(parse_definitions(other.config))
    scenario.config = other.config
    assert reference.counts_in(snapshots(rebuilt)) == scenario.counts()


@pytest.mark.parametrize("seed", range(40))
def test_forgetting_in_stages_and_then_a_full_replay_change_no_count(seed):
    scenario = generate.scenario(seed, units=40)
    # A repeat of a forgotten unit that is dated after the horizon would be a new unit.
    scenario.assignments = list(
        {(str(e["unit"]), str(e["experiment"])): e for e in scenario.assignments}.values()
    )
    config = '[defaults]\nwindow = "10m"\nforget_after = "1s"\n' + ('missing = "failure"' if seed % 2 else "")
    shard = shard_with(config, scenario.assignments, scenario.outcomes, 0)
    for minutes in (10.5, 11.5, 60):
        shard.advance(clock_ms := generate.START_MS + int(minutes * 60_000))
        before = snapshots(shard)
        shard = Sweep(shard).carry_out()
        expected = reference.count(config, scenario.assignments, scenario.outcomes, clock_ms)
        assert reference.counts_in(snapshots(shard)) == expected
        assert [each["periods"] for each in snapshots(shard)] == [each["periods"] for each in before]
    assert shard.size_facts < len(scenario.assignments) + len(scenario.outcomes)
    shard_with(config, scenario.assignments, scenario.outcomes, clock_ms, shard)
    assert reference.counts_in(snapshots(shard)) == expected


def test_a_forgotten_unit_is_frozen_and_is_new_if_assigned_again():
    shard = shard_with(FORGETFUL, [assigned(1), assigned(2)], [outcome(1, experiment=None)])
    shard = Sweep(shard).carry_out()
    assert shard.size_facts == 0

    (again,) = blocks_of(FORGETFUL, [assigned(1)])
    assert shard.add(again).tolist() == [FORGOTTEN]
    shard_with(FORGETFUL, [assigned(1, timestamp=NOW_MS)], [outcome(2)], shard=shard)
    shard.define(parse_definitions(FORGETFUL + 'missing = "failure"\nprior = [5, 5]\n'))
    arm = only_arm(shard)
    assert (arm["successes"], arm["missing"], arm["pending"], arm["alpha"]) == (1, 1, 1, 6)


def test_an_unmatched_outcome_is_held_from_when_it_was_read_and_a_matched_one_for_good():
    config = '[defaults]\nhold = "1h"\n'
    early = outcome("known", experiment=None, timestamp="2020-01-01")
    shard = shard_with(config, [assigned("known")], [early, outcome("stranger")], NOW_MS + HOUR_MS)
    assert (Sweep(shard).facts, unmatched(shard).outcomes) == (0, 1)

    shard.advance(NOW_MS + HOUR_MS + 3_000)
    shard = Sweep(shard).carry_out()
    assert (shard.size_facts, unmatched(shard).outcomes, only_arm(shard)["early"]) == (2, 0, 1)


def test_an_archived_experiment_keeps_its_counts_and_takes_no_facts_or_names():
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


def test_a_reopened_experiment_takes_new_units_but_never_its_old_ones():
    shard = Sweep(shard_with("[experiments.e]\narchived = true\n", [assigned(1)])).carry_out()
    shard.define(parse_definitions(""))
    shard_with("", [assigned(1), assigned(2, timestamp=NOW_MS)], shard=shard)
    assert only_arm(shard)["units"] == 2


def test_repeated_exposures_take_no_memory():
    shard = shard_with("", [assigned("bot", timestamp=1_770_000_000 + n) for n in range(5_000)])
    assert shard.size_facts == 1
    assert sum(len(block.facts) for block in stored_facts(shard)) == 1
    assert np.count_nonzero(shard.entries["arm"]) == 1
