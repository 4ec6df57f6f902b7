"""Only the latest version of a table's row counts, however the versions arrive."""

import random

import orjson
import pytest

from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from betastream.join.retention.sweep import Sweep
from betastream.join.saving import stored_facts
from betastream.join.shard import Room, Shard
from betastream.join.store.layout import STORED
from betastream.model import stored
from betastream.model.routing import route, select
from betastream.model.wire import FactsRecord
from betastream.render.explanation import render
from tests import generate, reference
from tests.decode.decoding import decode, decoder_for, record
from tests.feeding import NOW_MS, any_room, blocks_of, snapshots
from tests.seeds import batches, some_of

TEN, HOUR = 1_767_607_200_000, 3_600_000
TABLE = '[[sources]]\ntopic = "t"\npreset = "debezium"\nkind = "outcome"\n'
FILTERED = TABLE + 'has = "after.success"\nunless = { after.hidden = 1 }\n'


def change(op, row, changed_ms, unit="u", success=True, **fields):
    after = {"id": row, "unit": unit, "success": success, "experiment": "e", "timestamp": TEN + 1_000}
    return {"op": op, "after": after | fields, "source": {"ts_ms": TEN + changed_ms}}


def enrolments(*units, experiment="e"):
    return [{"experiment": experiment, "unit": unit, "arm": unit, "timestamp": TEN} for unit in units]


def over_the_wire(block):
    return stored.decode(stored.encode(FactsRecord.of(block)), FactsRecord, "facts").block


def blocks_from(changes, config, rng, in_order=False):
    changes = list(changes)
    if not in_order:
        changes += rng.choices(changes, k=len(changes) // 2)
        rng.shuffle(changes)
    decoder, blocks = decoder_for(config), []
    while changes:
        size = rng.choice([1, 2, 7, 100])
        blocks += decode("t", changes[:size], decoder=decoder).blocks
        changes = changes[size:]
    return blocks


def engine_with(assignments, changes, config=FILTERED, shards=1):
    engine = Engine(parse_definitions(config), shards=shards, room=Room(0))
    records = [record(each, offset=offset) for offset, each in enumerate(changes)]
    for block in blocks_of(config, assignments) + decode("t", records, config).blocks:
        engine.add(block)
    engine.advance(NOW_MS)
    return engine


def successes(engine):
    return {
        name: [arm["arm"] for arm in metric["arms"] if arm["successes"]]
        for name, metric in engine.snapshots()[0]["metrics"].items()
    }


def count(scenario, blocks, rng, shards):
    engine = Engine(parse_definitions(scenario.config), shards=shards, room=any_room(rng))
    for block in blocks_of(scenario.config, scenario.assignments, (), rng):
        blocks.insert(rng.randint(0, len(blocks)), block)
    for block in blocks:
        engine.add(over_the_wire(block))
        if rng.random() < 0.02:
            engine.advance(scenario.as_of_ms - rng.choice([0, 10**6]))
            engine.snapshots()
    engine.advance(scenario.as_of_ms)
    return reference.counts_in(engine.snapshots())


@pytest.mark.parametrize(
    ("befores", "in_order", "shards"), [(True, False, 5), (False, False, 1), (False, True, 5)]
)
@pytest.mark.parametrize("seeds", batches(40, 20), ids=str)
def test_counts_are_those_of_the_latest_versions(befores, in_order, shards, seeds):
    for seed in seeds:
        scenario, rng = generate.scenario(seed, record_times=False), random.Random(seed)
        blocks = blocks_from(generate.changes(scenario, seed, befores), FILTERED, rng, in_order)
        assert count(scenario, blocks, rng, shards) == scenario.counts(), f"seed {seed}"


@pytest.mark.parametrize("seed", some_of(range(4), one_in=3))
def test_a_bot_in_many_experiments_with_many_rows_counts_as_the_reference_says(seed):
    scenario, rng = generate.scenario(seed, units=300, record_times=False), random.Random(seed)
    for event in scenario.outcomes:
        event |= {"unit": rng.choice(["bot", "other"]), "correction": None}
    for number, event in enumerate(scenario.assignments):
        event |= {"unit": rng.choice(["bot", "other"]), "withdrawn": None, "arm": "a"}
        event |= {"experiment": f"x{number % 100}"} if number % 2 else {}
    blocks = blocks_from(generate.changes(scenario, seed), FILTERED, rng)
    assert count(scenario, blocks, rng, 1) == scenario.counts()


@pytest.mark.parametrize("seed", some_of(range(20), one_in=3))
def test_versions_hold_through_saves_checkpoints_and_sweeps(seed):
    scenario, rng = generate.scenario(seed, units=30, record_times=False), random.Random(seed)
    blocks = blocks_from(generate.changes(scenario, seed, befores=False), FILTERED, rng)
    shard, changelog = Shard(parse_definitions(scenario.config), scenario.as_of_ms, room=any_room(rng)), []
    for block in blocks_of(scenario.config, scenario.assignments) + blocks:
        ((_, block),) = route(block, 1)
        changelog.append(select(block, (shard.add(block) == STORED).nonzero()[0]))
        step = rng.choice(["restart", "checkpoint", "sweep", None, None])
        if step == "sweep":
            shard = Sweep(shard).carry_out()
        if step in ("sweep", "checkpoint"):
            changelog = [select(each) for each in stored_facts(shard)]
        if step == "restart":
            shard = Shard(shard.definitions, shard.clock_ms, room=shard.room)
            for saved in changelog:
                shard.add(over_the_wire(saved))
    assert reference.counts_in(snapshots(shard)) == scenario.counts()


def test_a_migration_changes_no_count_and_takes_no_memory():
    rows = {"late": {"timestamp": TEN + 30 * HOUR}, "early": {"timestamp": TEN - HOUR}, "fine": {}}
    config = '[defaults]\nmissing = "failure"\n' + TABLE
    changes = [
        change("u" if turn else "c", unit, turn, unit, **row)
        for turn in range(50)
        for unit, row in rows.items()
    ]
    assert successes(engine_with(enrolments(*rows), changes, config)) == {"default": ["fine"]}
    shard = Shard(parse_definitions(config))
    shard.add(*decode("t", changes, config).blocks)
    assert shard.size_facts == len(rows)


def test_an_outcome_stands_while_another_row_or_an_event_says_the_same():
    changes = [change("c", 1, 0), change("c", 2, 0), change("c", 3, 0, "v")]
    engine = engine_with(enrolments("u", "v"), changes)
    later = [change("u", 1, 1, success=None), change("u", 3, 1, "v", success=None)]
    for block in blocks_of("", (), [changes[2]["after"]]) + decode("t", later, FILTERED).blocks:
        engine.add(block)
    assert successes(engine) == {"default": ["u", "v"]}


def test_each_source_takes_its_own_outcome_from_a_version():
    config = "".join(
        TABLE + f'metric = {{ value = "{name}" }}\nsuccess = "after.{name}"\nhas = "after.{name}"\n'
        for name in ("paid", "kept")
    )
    changes = [change("c", unit, 0, unit, paid=True, kept=True) for unit in "uvw"]
    changes += [change("u", "u", 1, "u", paid=True), change("u", "v", 1, "v", paid=False, kept=True)]
    for order in (changes, changes[::-1]):
        engine = engine_with(enrolments(*"uvw"), order, config, shards=3)
        assert successes(engine) == {"paid": ["u", "w"], "kept": ["v", "w"]}


def test_a_dead_lettered_update_still_takes_back_its_row():
    changes = [
        change("c", 1, 0),
        change("u", 1, 1, success=None),
        change("c", 2, 0, "v"),
        change("u", 2, 1, None),
    ]
    assert successes(engine_with(enrolments("u", "v"), changes, TABLE, shards=4)) == {"default": []}


def test_a_void_is_kept_as_long_as_its_unit_and_otherwise_for_hold():
    shard = Shard(parse_definitions(FILTERED))
    voids = [change("u", unit, 1, unit, success=None) for unit in ("u", "stranger")]
    for block in decode("t", voids, FILTERED).blocks + blocks_of("", enrolments("u")):
        shard.add(block)
    assert (shard.size_facts, shard.unmatched.outcomes) == (3, 0)
    shard.advance(NOW_MS + 1_000 * HOUR)
    shard = Sweep.of(shard, shard.unmatched).carry_out()
    shard.add(*decode("t", [change("c", "u", 0)], FILTERED).blocks)
    assert shard.size_facts == 2
    assert snapshots(shard)[0]["metrics"]["default"]["arms"][0]["missing"] == 1


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"ts_ms": 1, "lsn": 9}, {"ts_ms": 2, "lsn": 1}),
        ({"lsn": 9}, {"lsn": 10}),
        ({"file": "bin.999999", "pos": 9, "row": 1}, {"file": "bin.1000000", "pos": 4, "row": 0}),
        ({"file": "bin.000001", "pos": 4, "row": 1}, {"file": "bin.000001", "pos": 9, "row": 0}),
        ({"file": "bin.000001", "pos": 4, "row": 0}, {"file": "bin.000001", "pos": 4, "row": 1}),
        ({"change_lsn": "00000029:0000ff00:0009"}, {"change_lsn": "0000002A:00000010:0001"}),
        ({"change_lsn": "00000029:00000010:0009"}, {"change_lsn": "00000029:00000010:000a"}),
        ({"scn": "99"}, {"scn": "100"}),
        ({"ts_ms": [], "lsn": 1 << 63, "file": "x", "row": -1}, {"lsn": 1}),
    ],
)
def test_the_log_orders_versions_ahead_of_their_offsets(earlier, later):
    changes = [change("u", 1, 0) | {"source": later}, change("u", 1, 0, success=False) | {"source": earlier}]
    assert successes(engine_with(enrolments("u"), changes)) == {"default": ["u"]}


def test_offsets_or_lines_order_versions_that_the_log_does_not():
    changes = [change("u", 1, 0, success=False), change("u", 1, 0, success=False), change("u", 1, 0)]
    assert successes(engine_with(enrolments("u"), changes)) == {"default": ["u"]}
    engine, decoder, lines = (
        engine_with(enrolments("u"), []),
        decoder_for(TABLE),
        list(map(orjson.dumps, changes)),
    )
    first = decoder.decode_text("t", b"\n".join([*lines[:2], b""]), NOW_MS)
    for block in decoder.decode_lines("t", lines[2:], NOW_MS).blocks + first.blocks:
        engine.add(block)
    assert successes(engine) == {"default": ["u"]}


def test_explain_shows_the_latest_versions_and_the_rows_that_give_nothing():
    changes = [change("c", 1, 0, success=False), change("u", 1, HOUR), change("c", 2, 0, success=False)]
    engine = engine_with(enrolments("u"), [*changes, change("u", 2, 2 * HOUR, hidden=1)])
    text = render("e", "u", engine.explain("e", "u"))
    assert "success for metric 'default' (a row's latest version, of 2026-01-05T11:00:00" in text
    assert "a row whose latest version, of 2026-01-05T12:00:00" in text
    assert "failure" not in text


@pytest.mark.parametrize("befores", [True, False])
def test_a_rows_outcome_is_of_the_ids_that_it_names_last_and_every_link_stays(befores):
    for seed in range(10):
        rng, scenario = random.Random(seed), generate.scenario(seed, record_times=False)
        ids = [None, "account", *(event["unit"] for event in scenario.assignments)]
        scenario.outcomes = [
            each | {"same_as": rng.choice(ids[: rng.choice([2, 99])])} for each in scenario.outcomes
        ]
        changes = generate.changes(scenario, seed, befores)
        engine = Engine(parse_definitions(scenario.config), shards=3)
        for block in blocks_of(scenario.config, scenario.assignments) + blocks_from(
            changes, FILTERED, rng, not befores
        ):
            engine.add(block)
        engine.advance(scenario.as_of_ms)
        rows = [
            row for each in changes if (row := each["after"])["success"] is not None and "hidden" not in row
        ]
        scenario.outcomes += [{"unit": row["unit"], "same_as": row["same_as"]} for row in rows]
        assert reference.counts_in(engine.snapshots()) == scenario.counts(), f"seed {seed}"
