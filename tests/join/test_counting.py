import random

import pytest

from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from tests import generate, reference
from tests.feeding import any_room, blocks_of
from tests.seeds import batches, some_of


def count(scenario, rng):
    """In any order, with repeats, on any number of shards, in memory or on disk, as the clock moves."""
    engine = Engine(parse_definitions(scenario.config), shards=rng.choice([1, 2, 5]), room=any_room(rng))
    blocks = blocks_of(scenario.config, scenario.assignments, scenario.outcomes, rng)
    clocks = sorted(scenario.as_of_ms - rng.choice([0, 1, rng.randrange(4_000_000), 10**8]) for _ in blocks)
    for block, clock_ms in zip(blocks, clocks, strict=True):
        if rng.random() < 0.3:
            engine.advance(clock_ms)
        engine.add(block)
        if rng.random() < 0.03:
            engine.snapshots()
    engine.advance(scenario.as_of_ms)
    return reference.counts_in(engine.snapshots())


@pytest.mark.parametrize("case", generate.worked_cases(), ids=lambda case: case.name)
def test_worked_cases_hold_in_any_order_on_any_number_of_shards(case):
    for seed in range(4):
        assert generate.pick(count(case.until_as_of(), random.Random(seed)), case.expect) == case.expect


@pytest.mark.parametrize("seeds", batches(250, 25), ids=str)
def test_counts_depend_only_on_the_set_of_events(seeds):
    for seed in seeds:
        scenario = generate.scenario(seed)
        assert count(scenario, random.Random(seed)) == scenario.counts(), f"seed {seed}"


@pytest.mark.parametrize("seeds", batches(120, 30), ids=str)
def test_so_do_counts_through_links_and_after_erasures(seeds):
    for seed in seeds:
        scenario = generate.with_links(generate.scenario(seed), seed, hubs=seed % 5 == 0)
        assert count(scenario, random.Random(seed)) == scenario.counts(), f"seed {seed}"


@pytest.mark.parametrize("seeds", batches(120, 60), ids=str)
def test_so_do_counts_under_start_end_and_ignore(seeds):
    for seed in seeds:
        scenario = generate.with_stretches(generate.scenario(seed), seed)
        scenario = generate.with_links(scenario, seed) if seed % 4 == 0 else scenario
        assert count(scenario, random.Random(seed)) == scenario.counts(), f"seed {seed}"


@pytest.mark.parametrize("seed", some_of(range(4), one_in=3))
def test_counts_hold_while_the_tables_grow(seed):
    scenario = generate.scenario(seed, units=1_500)
    scenario = generate.with_links(scenario, seed, hubs=True) if seed % 2 else scenario
    assert count(scenario, random.Random(seed)) == scenario.counts()


@pytest.mark.parametrize("seed", range(10))
def test_a_bot_with_many_events_counts_as_the_reference_says(seed):
    scenario = generate.scenario(seed, units=300)
    for event in scenario.assignments + scenario.outcomes:
        event |= {"unit": "bot", "withdrawn": None} | ({"correction": None} if seed % 2 else {})
    scenario.assignments = [event for event in scenario.assignments if event.get("arm") is not None]
    assert count(scenario, random.Random(seed)) == scenario.counts()
