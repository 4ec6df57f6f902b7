"""Links, erasure and edits of time, through restarts and sweeps."""

import random

import pytest

from betastream.definitions.reader import parse_definitions
from betastream.join.cells.reporter import Reporter
from betastream.join.clock import Clock
from betastream.join.explain import explain
from betastream.join.lookup import linked_ids, look_up
from betastream.join.retention.sweep import Sweep
from betastream.join.saving import lacking_since_ms, repeats_mark, stored_facts
from betastream.join.shard import Room, Shard
from betastream.join.store.layout import NO_CLOCK, STORED
from betastream.model.facts import hash_units
from betastream.model.routing import concatenate, route, select, shard_of
from betastream.model.wire import Passed, Tick
from betastream.posterior.ledger import Ledger
from betastream.render.explanation import render
from tests import generate, reference
from tests.feeding import NOW_MS, any_room, blocks_of
from tests.join.test_rows import FILTERED, blocks_from, over_the_wire
from tests.worker.steps import assigned, outcome

DAY_MS = 86_400_000


class Node:
    """A shard with its log and its changelog, as a worker keeps them."""

    def __init__(self, shard):
        self.shard, self.log, self.position = shard, [], 0
        self.saved, self.unsaved, self.saved_to = [], [], 0

    def read(self, outbox, count):
        block = concatenate(blocks := self.log[self.position : self.position + count])
        self.unsaved.append(select(block, (self.shard.add(block, outbox) == STORED).nonzero()[0]))
        self.position += len(blocks)

    def save(self):
        self.saved += self.unsaved + repeats_mark(self.shard)
        self.unsaved, self.saved_to = [], self.position

    def sweep(self, outbox):
        self.shard = (sweep := Sweep(self.shard)).carry_out()
        outbox += sweep.outbox
        self.saved, self.unsaved = [], list(map(select, stored_facts(self.shard)))
        self.save()

    def crash(self):
        old = self.shard
        self.shard, self.unsaved = Shard(old.definitions, old.clock_ms, old.frozen, old.room), []
        self.position = self.saved_to
        for block in self.saved:
            self.shard.add(over_the_wire(block))


class Fleet:
    def __init__(self, config="", clock_ms=NOW_MS, shards=3, room=None, rng=None):
        self.config, self.rng = config, rng
        self.nodes = [Node(Shard(parse_definitions(config), clock_ms, room=room)) for _ in range(shards)]

    def post(self, blocks):
        for block in blocks:
            for number, part in route(block, len(self.nodes)):
                self.nodes[number].log.append(over_the_wire(part))

    def take(self, *blocks):
        """With an `rng`, the shards go at different speeds, and things befall them."""
        self.post(blocks)
        while behind := [node for node in self.nodes if node.position < len(node.log)]:
            node, outbox = self.rng.choice(behind) if self.rng else behind[0], []
            node.read(outbox, self.rng.choice([1, 1, 3, 50]) if self.rng else 1)
            luck = self.rng.random() if self.rng else 1
            if luck < 0.02:
                node.sweep(outbox)
            self.post(outbox)
            if 0.02 < luck < 0.3:
                node.save()
            if 0.3 < luck < 0.32:
                node.crash()

    def send(self, assignments=(), outcomes=()):
        self.take(*blocks_of(self.config, assignments, outcomes))

    def sweep_at(self, clock_ms):
        for node in self.nodes:
            node.shard.advance(clock_ms)
            node.sweep(outbox := [])
            self.take(*outbox)

    def define(self, config):
        """Returns whether the inputs must be read again."""
        kept_for, self.config = self.nodes[0].shard.definitions.starts_ms, config
        for node in self.nodes:
            node.shard.define(parse_definitions(config))
        return any(lacking_since_ms(node.shard, kept_for) is not None for node in self.nodes)

    def shard_of(self, unit):
        return self.nodes[shard_of(hash_units([unit])[:, 0], len(self.nodes))[0]].shard

    def explain(self, unit):
        return render("e", unit, explain(self.shard_of(unit), "e", unit))

    @property
    def facts(self):
        return sum(node.shard.size_facts for node in self.nodes)

    def snapshots(self):
        definitions = self.nodes[0].shard.definitions
        ledger = Ledger(definitions, len(self.nodes))
        for number, node in enumerate(self.nodes):
            ledger.take(*Reporter(node.shard, number, 1).report(1, definitions.stamp()))
        names = sorted({*ledger.counted, *definitions.experiments})
        return [ledger.head(name, 1, False) | ledger.body(name, None) for name in names]

    @property
    def successes(self):
        return sum(arm["successes"] for arm in self.snapshots()[0]["metrics"]["default"]["arms"])


def fleet_for(scenario, rng):
    return Fleet(scenario.config, scenario.as_of_ms, rng.choice([1, 3]), any_room(rng), rng)


def link(unit, other):
    return {"unit": unit, "same_as": other}


def erasure(unit):
    return {"unit": unit, "withdrawn": True, "erase": True}


@pytest.fixture(params=["in memory", "on disk"])
def room(request):
    return Room(0) if request.param == "on disk" else None


def test_counts_through_links_survive_crashes_and_sweeps():
    for seed in range(30):
        rng, scenario = random.Random(seed), generate.with_links(generate.scenario(seed), seed, seed % 5 == 0)
        fleet = fleet_for(scenario, rng)
        fleet.take(*blocks_of(scenario.config, scenario.assignments, scenario.outcomes, rng))
        assert reference.counts_in(fleet.snapshots()) == scenario.counts(), f"seed {seed}"


@pytest.mark.parametrize("befores", [True, False])
def test_only_the_latest_version_of_a_row_counts_through_a_link(befores):
    for seed in range(25):
        rng, scenario = random.Random(seed), generate.scenario(seed, record_times=False)
        rows = blocks_from(generate.changes(scenario, seed, befores), FILTERED, rng, in_order=not befores)
        linked = generate.with_links(scenario, seed)
        scenario.assignments = linked.assignments + [each for each in linked.outcomes if len(each) == 2]
        for block in blocks_of(scenario.config, scenario.assignments, (), rng):
            rows.insert(rng.randint(0, len(rows)), block)
        fleet = fleet_for(scenario, rng)
        fleet.rng = befores and rng
        for blocks in [rows] if befores else zip(rows):
            fleet.take(*blocks)
        assert reference.counts_in(fleet.snapshots()) == scenario.counts(), f"seed {seed}"


def test_start_end_and_ignore_can_be_edited_and_taken_back():
    rereads = 0
    for seed in range(30):
        rng, plain = random.Random(seed), generate.scenario(seed, units=20)
        blocks, fleet = blocks_of(plain.config, plain.assignments, plain.outcomes, rng), fleet_for(plain, rng)
        fleet.take(*blocks)
        for scenario in [*(generate.with_stretches(plain, seed + shift) for shift in (0, 1_000)), plain]:
            if fleet.define(scenario.config):
                assert scenario is not plain
                rereads += 1
                fleet.take(*blocks)
            assert reference.counts_in(fleet.snapshots()) == scenario.counts(), f"seed {seed}"
    assert 0 < rereads < 60


def test_a_start_needs_nothing_read_again_unless_a_unit_came_back_after_it():
    fleet = Fleet()
    fleet.send([assigned(1), assigned(1, timestamp="2026-03-03"), assigned(2, timestamp="2026-03-09")])
    assert not fleet.define("[experiments.e]\nstart = 2026-03-04")
    assert not fleet.define("[experiments.e]\nstart = 2026-03-01")
    assert fleet.define("[experiments.e]\nstart = 2026-03-03")


@pytest.mark.parametrize(("links", "successes"), [(100, 100), (101, 0)])
def test_an_id_with_too_many_links_passes_nothing_and_a_check_says_so(links, successes, room):
    fleet = Fleet(room=room)
    fleet.send(map(assigned, range(links)), [outcome("till"), *(link(n, "till") for n in range(50))])
    assert fleet.successes == 50
    fleet.send([link("till", n) for n in range(links)])
    assert fleet.successes == successes
    check = fleet.snapshots()[0]["checks"].get("links")
    assert (check and (check["state"], check["evidence"]["units"])) == (
        None if successes else ("warning", 101)
    )
    assert ("more than 100 links" in fleet.explain("7")) == (not successes)


def test_the_check_also_warns_of_an_enrolled_id_with_too_many_links():
    fleet = Fleet()
    fleet.send([assigned("kiosk"), *(link("kiosk", n) for n in range(101))])
    assert fleet.snapshots()[0]["checks"]["links"]["evidence"]["units"] == 1


def test_a_link_is_kept_while_either_id_is_enrolled_and_otherwise_for_hold(room):
    fleet = Fleet(room=room)
    fleet.send([assigned("visitor"), link("visitor", "account"), link("account", "other"), link("x", "y")])
    fleet.sweep_at(NOW_MS + 6 * DAY_MS)
    assert "a link to one other id" in fleet.explain("x")
    fleet.sweep_at(NOW_MS + 8 * DAY_MS)
    assert ["a link to one" in fleet.explain(unit) for unit in ("visitor", "account", "other", "x")] == [
        1,
        1,
        0,
        0,
    ]
    fleet.send((), [outcome("account")])
    assert fleet.successes == 1
    assert "of a linked id" in fleet.explain("visitor")
    assert sum(node.shard.unmatched.outcomes for node in fleet.nodes) == 0


def test_links_go_when_their_enrolments_are_forgotten(room):
    fleet = Fleet('[defaults]\nforget_after = "1d"', room=room)
    fleet.send([assigned("visitor"), link("visitor", "account")], [outcome("account")])
    for days in (8, 9):
        fleet.sweep_at(NOW_MS + days * DAY_MS)
    assert (fleet.facts, fleet.successes) == (0, 1)


def test_an_erased_id_leaves_only_its_hash_however_often_its_events_are_read(room):
    fleet = Fleet(room=room)
    assignments = [
        assigned("kept"),
        assigned("gone", group="x"),
        assigned("gone", arm="b"),
        link("gone", "kept"),
    ]
    outcomes = [outcome("gone"), outcome("gone", experiment=None)]
    fleet.send(assignments, outcomes)
    assert fleet.successes == 2
    fleet.send([erasure("gone")])
    assert fleet.shard_of("gone").erased_s == fleet.shard_of("kept").erased_s == NOW_MS // 1000
    for _ in range(2):
        fleet.sweep_at(NOW_MS)
        fleet.send(assignments, outcomes)
        assert (fleet.successes, fleet.snapshots()[0]["arms"][0]["assigned"]) == (0, 1)
        assert fleet.explain("gone") == fleet.explain("unknown").replace("unknown", "gone")
        assert "link" not in fleet.explain("kept")
    for node in fleet.nodes:
        node.crash()
        assert not node.shard.erased_s
    high = hash_units(["gone"])[0, 0]
    own = [fact for node in fleet.nodes for b in node.saved for fact in b.facts if fact["unit_high"] == high]
    assert {(int(fact["time_ms"]), int(fact["experiment"]), int(fact["arm"])) for fact in own} == {(0, 0, 0)}


def test_a_unit_can_be_looked_up(room):
    fleet = Fleet("[experiments.later]\nstart = 2026-04-01", shards=1, room=room)
    leaving = [
        {"unit": "left", "withdrawn": True},
        erasure("gone"),
        assigned("u", experiment="f", withdrawn=True),
    ]
    fleet.send([assigned("u"), assigned("u", experiment="later"), link("u", "v"), *leaving])
    shard, (u, v, left, gone, unknown) = fleet.nodes[0].shard, hash_units(["u", "v", "left", "gone", "?"])
    shard.spill() if room else None
    assert (look_up(shard, u).arms, look_up(shard, v).arms) == ({"e": "a"}, {})
    assert (
        linked_ids(shard, look_up(shard, v)).tolist(),
        linked_ids(shard, look_up(shard, unknown)).tolist(),
    ) == ([u.tolist()], [])
    assert [look_up(shard, unit).has_left("e") for unit in (u, left, gone, unknown)] == [
        False,
        True,
        True,
        False,
    ]
    assert look_up(shard, u).has_left("f")


def test_once_there_are_links_the_clock_waits_for_every_shard():
    clock = Clock()
    clock.take(Tick({"t": {0: 900}}, {"t": 1}, 900), appended_ms=1_000)
    assert clock.as_of_ms(0) == 900
    clock.note_links()
    clock.take_passed(Passed({0: 950, 2: 800}, shards=3))
    assert clock.as_of_ms(0) == NO_CLOCK
    clock.take_passed(Passed({1: 850, 0: 100}, shards=3))
    assert (clock.as_of_ms(0), clock.inputs_ms) == (800, 900)
