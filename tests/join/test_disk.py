"""Units on disk: the work that goes on in the background, and what the disk can do to it."""

import errno
import io
import os
import random
import tempfile

import numpy as np
import pytest

from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from betastream.join.disk import runs
from betastream.join.disk.run import HEADER, Damaged, Unwritable
from betastream.join.shard import Room, Shard
from betastream.model.facts import FACT, OUTCOME, SUCCESS, Block
from tests import generate, reference
from tests.feeding import NOW_MS, blocks_of, snapshots
from tests.seeds import some_of
from tests.worker.steps import assigned, outcome


@pytest.fixture(autouse=True)
def short_steps(monkeypatch):
    monkeypatch.setattr(runs, "STEP_PAGES", 2)


def finished(shard):
    while shard.has_work or shard.withheld.any():
        shard.work()
        list(shard.changes()) if not shard.has_work else None
    shard.mark_changed(np.ones(len(shard.names.names), bool))
    return reference.counts_in(snapshots(shard))


class FillingFile(io.FileIO):
    """Takes a part of what it is given, and fails now and then."""

    def __init__(self, rng, failing):
        descriptor, name = tempfile.mkstemp()
        os.unlink(name)
        super().__init__(descriptor, "r+")
        self._rng, self._failing = rng, failing

    def write(self, data):
        if self._rng.random() < self._failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return super().write(data[: self._rng.choice([100, 1 << 30])])


def until_there_is_room(step):
    while True:
        try:
            return step()
        except Unwritable as error:
            assert "No space left" in str(error)


@pytest.mark.parametrize("seed", some_of(range(16), one_in=3))
def test_facts_edits_and_the_clock_may_come_at_any_step_of_a_recount_or_a_merge(seed):
    scenario, rng = generate.scenario(seed, units=500), random.Random(seed)
    configs = [scenario.config, *(generate.scenario(seed + n).config for n in (1_000, 2_000))]
    room = Room(rng.choice([3_000, 10_000]), lambda: FillingFile(rng, 0.02 * (seed % 2)), in_background=True)
    shard = Shard(parse_definitions(rng.choice(configs)), room=room)
    blocks = blocks_of(scenario.config, scenario.assignments, scenario.outcomes, rng)
    clocks = sorted(scenario.as_of_ms - rng.choice([0, rng.randrange(4_000_000), 10**8]) for _ in blocks)
    for place, (block, clock_ms) in enumerate(zip(blocks, clocks, strict=True)):
        if rng.random() < 0.2:
            shard.advance(clock_ms)
        if place <= 0.8 * len(blocks) and rng.random() < 0.03:
            shard.define(parse_definitions(rng.choice(configs)))
        if place == int(0.9 * len(blocks)):
            shard.define(parse_definitions(scenario.config))
        until_there_is_room(lambda block=block: shard.add(block))
        for _ in range(rng.choice([0, 1, 5])):
            until_there_is_room(shard.work)
    shard.advance(scenario.as_of_ms)
    assert shard.runs
    assert until_there_is_room(lambda: finished(shard)) == scenario.counts()

    in_memory = Shard(shard.definitions)
    for block in blocks:
        in_memory.add(block)
    assert (shard.size_facts, shard.unmatched.outcomes) == (
        in_memory.size_facts,
        in_memory.unmatched.outcomes,
    )


def on_disk(config="", in_background=True):
    shard = Shard(parse_definitions(config), room=Room(in_background=in_background))
    events = [assigned(n, experiment="ef"[n % 2], timestamp=NOW_MS) for n in range(400)]
    for block in blocks_of(config, events):
        shard.add(block)
    shard.spill()
    list(shard.changes())
    return shard


def test_an_edit_withholds_only_the_experiment_that_it_recounts():
    shard = on_disk()
    shard.define(parse_definitions('[experiments.e]\nwindow = "1m"\n[experiments.f]\nprior = [2, 2]\n'))
    for block in blocks_of("", (), [outcome(n, experiment="ef"[n], timestamp=NOW_MS) for n in (0, 1)]):
        shard.add(block)
    assert [name for name, _, _ in shard.changes()] == ["f"]
    while shard.has_work:
        shard.work()
    assert [name for name, _, _ in shard.changes()] == ["e"]


def test_a_recount_reads_no_file_that_lacks_its_experiment():
    shard = on_disk()
    os.truncate(shard.runs.all[0].file.fileno(), 0)
    shard.add(*blocks_of("", [assigned("new", experiment="g")]))
    shard.spill()
    shard.define(parse_definitions('[experiments.g]\nwindow = "1m"\n'))
    assert finished(shard)["g"]["arms"]["a"]["assigned"] == 1


def test_a_prior_or_a_floor_recounts_nothing():
    shard = on_disk()
    shard.define(parse_definitions("[experiments.e]\nprior = [2, 2]\nfloor = 0.1\n"))
    assert not shard.has_work


def test_the_clock_that_is_reported_waits_for_windows_on_disk():
    shard = on_disk('[defaults]\nwindow = "1m"\n')
    shard.advance(NOW_MS + 100_000)
    assert shard.closed_ms == NOW_MS + 60_000
    while shard.has_work:
        shard.work()
    assert shard.closed_ms == NOW_MS + 100_000


@pytest.mark.parametrize("seed", range(40))
def test_a_cut_or_altered_file_is_noticed(seed):
    shard, rng = on_disk(in_background=False), random.Random(seed)
    (run,) = shard.runs.all
    place, file = rng.randrange(len(HEADER), run.size_bytes), run.file.fileno()
    if seed % 4:
        os.pwrite(file, bytes([os.pread(file, 1, place)[0] ^ 1 << rng.randrange(8)]), place)
    else:
        os.truncate(file, place)
    with pytest.raises(Damaged):
        shard.advance(NOW_MS + 10**9)


def test_files_stay_few_and_small_however_often_units_come_back(monkeypatch):
    monkeypatch.undo()
    random = np.random.default_rng(0)
    facts = np.zeros(100_000, FACT)
    facts["unit_high"], facts["unit_low"] = random.integers(2**64, size=(2, len(facts)), dtype="u8")
    facts["experiment"], facts["arm"], facts["time_ms"], facts["read_s"] = 1, 2, NOW_MS, NOW_MS // 1000
    facts["probability"] = 0.5
    shard = Shard(parse_definitions(""), room=Room(0))
    for part in np.array_split(np.concatenate([facts, random.permutation(facts)]), 200):
        shard.add(Block(part, ["", "e", "a"]))
        assert len(shard.runs.all) < 16
    assert shard.size_facts == len(facts)
    assert shard.runs.disk_bytes < 1.5 * 42 * len(facts)
    assert shard.runs.memory_bytes < 1.5 * 3 * len(facts)


def test_units_whose_hashes_share_a_half_are_told_apart_across_pages():
    facts = np.zeros(300, FACT)
    facts["unit_high"], facts["unit_low"] = np.arange(300), np.arange(300) // 100 << 62
    facts["experiment"], facts["arm"], facts["time_ms"] = 1, 2, NOW_MS
    outcomes = facts[::2].copy()
    outcomes["kind"], outcomes["label"] = OUTCOME | SUCCESS, 3
    engine = Engine(parse_definitions(""), room=Room(0))
    for part in (facts, *np.array_split(outcomes, 15), facts):
        engine.add(Block(part, ["", "e", "a", "default"]))
    (arm,) = engine.snapshots()[0]["metrics"]["default"]["arms"]
    assert (arm["units"], arm["successes"], engine.repeated) == (300, 150, 300)
