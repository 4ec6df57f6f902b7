"""Reports that are lost, repeated or stale never make a wrong snapshot."""

import itertools

import msgspec
import orjson
import pytest

from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from betastream.join.cells.reporter import Reporter
from betastream.join.shard import Shard
from betastream.model import limits
from betastream.model.routing import route
from betastream.posterior.ledger import Ledger
from betastream.worker.cluster.control import Manifest
from betastream.worker.pacing import Pacing
from betastream.worker.posterior.agenda import Agenda
from betastream.worker.posterior.publisher import Publisher
from tests.feeding import NOW_MS, blocks_of
from tests.worker.steps import assigned, outcome

DEFINITIONS = parse_definitions("")
PACING = Pacing(
    refresh_ms=3_000,
    store_ms=3_000,
    rest_conversions_ms=250,
    assessment_ms=(500, 500),
    step_cells=50_000,
    step_pause_ms=0,
    crowd=10,
    busy_changes=1_000,
)
TIMES_MS = itertools.count(NOW_MS, PACING.refresh_ms)


class Shards:
    def __init__(self):
        self.shards = [Shard(DEFINITIONS) for _ in range(2)]
        self.reporters = [Reporter(shard, number, 1) for number, shard in enumerate(self.shards)]
        self.position = 0

    def take(self, units, stamp=None):
        """A report from each shard, after these units are enrolled and a second has passed."""
        self.position += 1
        for block in blocks_of("", map(assigned, units)):
            for number, part in route(block, 2):
                self.shards[number].add(part)
        for shard in self.shards:
            shard.advance(NOW_MS + 1_000 * self.position)
        return [
            reporter.report(self.position, stamp or DEFINITIONS.stamp())[0] for reporter in self.reporters
        ]


def publisher_with(table=None):
    return Publisher(0, Manifest(2, 1, 100), Ledger(DEFINITIONS, 2), Names(DEFINITIONS), table or {}, PACING)


def published(publisher, *reports):
    for report in reports:
        publisher.take(report, None)
    snapshots = [orjson.loads(made.snapshot) for made in publisher.changes(next(TIMES_MS)) if made]
    return [(snapshot["version"], snapshot["arms"][0]["assigned"]) for snapshot in snapshots]


def test_nothing_is_published_until_every_shard_has_reported():
    publisher, (first, second) = publisher_with(), Shards().take(range(50))
    assert published(publisher, first) == []
    assert published(publisher, second) == [(102, 50)]


def test_after_a_lost_report_the_clock_holds_until_a_whole_one_comes():
    publisher, shards = publisher_with(), Shards()
    published(publisher, *shards.take(range(50)))
    published(publisher, shards.take(range(50, 100))[0])
    published(publisher, *shards.take([]))
    assert (publisher.ledger.lacking, publisher.ledger.as_of_ms) == ([1], NOW_MS + 1_000)

    shards.reporters[1].resend(0)
    assert published(publisher, *shards.take([])) == [(108, 100)]
    assert publisher.ledger.as_of_ms == NOW_MS + 4_000


def test_a_paused_workers_old_report_is_ignored():
    publisher, shards = publisher_with(), Shards()
    old = shards.take(range(50))
    assert published(publisher, *old, *shards.take(range(100))) == [(104, 100)]
    assert published(publisher, *old) == []
    assert publisher.ledger.lacking == []


def test_tallies_made_under_other_definitions_are_never_added():
    publisher, shards = publisher_with(), Shards()
    published(publisher, *shards.take(range(50)))
    assert published(publisher, *shards.take(range(100), stamp="other")) == []
    assert published(publisher, *shards.take([])) == [(106, 100)]


def test_a_new_owner_never_goes_back_on_the_version_in_the_table():
    publisher, shards = publisher_with({"e": {"version": 103, "weights": {"a": 1.0}}}), Shards()
    assert published(publisher, *shards.take(range(50))) == []
    assert published(publisher, *shards.take([])) == [(104, 50)]


def test_an_unchanged_snapshot_is_sent_again_with_a_later_time():
    publisher, shards = publisher_with(), Shards()
    published(publisher, *shards.take(range(50)))
    assert published(publisher, *shards.take([])) == []
    (again,) = publisher.refreshes(next(TIMES_MS))
    assert (orjson.loads(again.snapshot)["version"], again.changed, again.row) == (104, None, None)


def test_a_flood_of_quiet_experiments_holds_up_neither_a_busy_one_nor_each_other():
    agenda = Agenda()
    for number in range(10_000):
        agenda.add(f"junk-{number}", 1)
    agenda.add("busy", 50)
    assert [agenda.pop(NOW_MS), agenda.pop(NOW_MS)] == [("busy", 50), ("junk-0", 1)]


def test_a_report_of_only_the_busiest_holds_the_clock_until_the_rest_have_followed():
    shard = Shard(DEFINITIONS, NOW_MS)
    reporter = Reporter(shard, 0, 1)
    reporter.report(0, "")
    shard.add(*blocks_of("", [*map(assigned, range(9)), *(assigned(1, experiment=n) for n in "abc")]))
    shard.advance(NOW_MS + 1_000)
    (busiest,), (rest,) = reporter.report(1, "", most=1), reporter.report(1, "", most=3)
    assert (set(busiest.cells), busiest.clock_ms) == ({"e"}, NOW_MS)
    assert (set(rest.cells), rest.clock_ms) == (set("abc"), NOW_MS + 1_000)

    shard.define(parse_definitions('[defaults]\nwindow = "1h"\n'))
    assert len(reporter.report(2, "", most=1)[0].cells) == 4
    reporter.resend(0)
    assert len(reporter.report(3, "", most=1)[0].cells) == 4


class Pipeline:
    """One shard and a publisher, under a clock of our own."""

    def __init__(self, config="", table=None, room=limits.SNAPSHOT_BYTES, pacing=PACING):
        self.config, definitions = config, parse_definitions(config)
        self.shard = Shard(definitions, NOW_MS)
        self.reporter, self.position = Reporter(self.shard, 0, 1), 0
        ledger = Ledger(definitions, 1, room)
        self.publisher = Publisher(0, Manifest(1, 1, 10), ledger, Names(definitions), table or {}, pacing)

    def turn(self, time_ms, assignments=(), outcomes=()):
        for block in blocks_of(self.config, assignments, outcomes):
            self.shard.add(block)
        self.position += 1
        (self.report,) = self.reporter.report(self.position, self.shard.definitions.stamp())
        self.publisher.take(self.report, None)
        steps = made = list(self.publisher.changes(NOW_MS + time_ms))
        while None in steps:
            made = made + (steps := list(self.publisher.changes(NOW_MS + time_ms)))
        return list(filter(None, made))


def test_the_detail_trails_the_counts_until_an_assessment_is_due_and_says_by_how_much():
    pipeline, ages = Pipeline(), []
    for units in range(1, 60):
        (made,) = pipeline.turn(100 * units, [assigned(units)])
        snapshot = orjson.loads(made.snapshot)
        behind = snapshot["arms"][0]["assigned"] - snapshot["periods"]["arms"][0]["assigned"][0]
        assert snapshot["detail_age_ms"] == 100 * behind
        ages.append(snapshot["detail_age_ms"])
    assert ages[:7] == [0, 100, 200, 300, 400, 0, 100] and max(ages) == 400

    pipeline.turn(5_901, [assigned(0)])
    snapshot = orjson.loads(pipeline.turn(8_000)[0].snapshot)
    assert (snapshot["periods"]["arms"][0]["assigned"], snapshot["detail_age_ms"]) == ([60], 0)
    assert pipeline.publisher.waiting == 0


def test_in_a_crowd_counts_go_first_and_nothing_is_compared_until_it_is_assessed():
    pipeline, events = Pipeline(), [assigned(1, experiment=f"e{n}") for n in range(60)]
    first = [orjson.loads(made.snapshot) for made in pipeline.turn(0, events)]
    put_off = {each["experiment"] for each in first if not each["checks"]}
    assert len(put_off) == len(first) > 50
    assert all(each["allocation"]["basis"] == "equal" for each in first)
    later = first + [orjson.loads(made.snapshot) for at in (100, 200) for made in pipeline.turn(at)]
    assert len({each["experiment"] for each in later if each["checks"]}) == 60
    (again,) = pipeline.turn(5_000, [assigned(2, experiment=first[0]["experiment"])])
    assert orjson.loads(again.snapshot)["periods"]["arms"][0]["assigned"] == [2]


def test_the_table_is_written_seldom_and_what_it_lacks_is_known_at_a_stop():
    pipeline = Pipeline()
    stored_ms = [t for t in range(0, 8_000, 1_000) if pipeline.turn(t, [assigned(t)], [outcome(t)])[0].row]
    assert stored_ms == [0, 3_000, 6_000]
    ((name, row),) = pipeline.publisher.unstored_rows()
    assert (name, row["metrics"]["default"]["a"]["alpha"]) == ("e", 9)


@pytest.mark.parametrize(("missing", "gap_ms"), [("exclude", 100), ("failure", 300)])
def test_only_conversions_rest_between_snapshots(missing, gap_ms):
    pipeline = Pipeline(f'[defaults]\nmissing = "{missing}"\n')
    sent_ms = [t for t in range(0, 500, 100) if pipeline.turn(t, [assigned(t)])]
    assert sent_ms == list(range(0, 500, gap_ms))


def wide(units):
    assignments = [assigned(n, arm=n % 1_000, group=n // 7 % 1_000) for n in units]
    return assignments, [outcome(n, n % 3 == 0, metric=f"m{n % 199}" if n % 2 else None) for n in units]


def test_a_wide_experiment_reports_only_its_changes_and_lets_its_neighbours_go_first():
    pipeline = Pipeline()
    assignments, outcomes = wide(range(20_000))
    made = pipeline.turn(0, [*assignments, assigned(1, experiment="small")], outcomes)
    assert [each.experiment for each in made] == ["small", "e"]
    pipeline.turn(1, *wide(range(20_000, 20_025)))
    assert sum(map(len, pipeline.report.cells["e"])) < 10_000


def test_a_wide_snapshot_pauses_between_its_steps():
    pipeline = Pipeline(pacing=msgspec.structs.replace(PACING, step_pause_ms=100))
    assert pipeline.turn(0, *wide(range(2_000))) == []
    assert [list(pipeline.publisher.changes(NOW_MS + time_ms)) for time_ms in (99, 100)] == [[], [None]]


def test_a_new_owner_keeps_a_winner_whose_evidence_has_faded():
    def results(units, rates):
        arms = [assigned(n, arm="ab"[n % 2]) for n in units]
        return arms, [outcome(n, n // 2 % 100 < rates[n % 2]) for n in units]

    clear, level = results(range(1_000), (10, 20)), results(range(1_000, 4_000), (15, 15))
    (first,) = Pipeline().turn(0, *clear)
    events = [one + other for one, other in zip(clear, level, strict=True)]
    table = {"e": orjson.loads(orjson.dumps(first.row)) | {"version": 0}}
    winners = [
        orjson.loads(Pipeline(table=each).turn(0, *events)[0].snapshot)["winner"] for each in (table, {})
    ]
    assert winners == ["b", None]


@pytest.mark.parametrize("letter", ["x", "\U0001f600"])
def test_a_snapshot_and_its_row_fit_under_kafkas_default_limit(letter):
    assignments = [assigned(n, arm=str(n % 1_000) + letter * 200) for n in range(3_000)]
    outcomes = [outcome(n, n % 2, metric=metric) for n in range(3_000) for metric in ("default", "other")]
    (made,) = Pipeline(room=1_048_588).turn(0, assignments, outcomes)
    snapshot = orjson.loads(made.snapshot)
    assert max(len(made.snapshot), len(orjson.dumps(made.row))) < 1_047_000
    assert (snapshot["incomplete"], snapshot["omitted_metrics"]) == (True, ["other"])
    assert len(snapshot["arms"]) + snapshot.get("omitted_arms", 0) == 1_000
    assert sum(arm["weight"] for arm in snapshot["arms"]) == pytest.approx(1)


@pytest.mark.parametrize("pad", [0, 200])
def test_a_snapshot_at_the_limits_fits_in_a_record_and_says_what_it_left_out(pad):
    assignments = [assigned(n, arm=str(n) + "é" * pad, group=n) for n in range(limits.ARMS)]
    outcomes = [outcome(n, metric=f"m{n}" if n else None) for n in range(limits.METRICS)]
    engine = Engine(DEFINITIONS)
    for block in blocks_of("", assignments, outcomes):
        engine.add(block)
    (snapshot,) = engine.snapshots()
    assert len(orjson.dumps(snapshot)) < limits.SNAPSHOT_BYTES
    assert snapshot["incomplete"]
    assert "default" in snapshot["metrics"]
    assert len(snapshot["metrics"]) + len(snapshot["omitted_metrics"]) == limits.METRICS


def test_serve_waits_neither_for_other_workers_nor_for_a_recount():
    config = '[experiments.e]\narms = ["a", "b"]\n'
    pipeline = Pipeline(config)
    (before,) = pipeline.turn(0, [assigned(1)])
    pipeline.publisher.define(parse_definitions(config + 'serve = "b"'))
    assert orjson.loads(pipeline.turn(1)[0].snapshot)["allocation"]["serve"] == "b"

    pipeline.publisher.define(parse_definitions(config + 'serve = "a"'))
    pipeline.shard.advance(NOW_MS + 5_000)
    pipeline.publisher.take(*pipeline.reporter.report(9, pipeline.shard.definitions.stamp()), None, ["e"])
    (made,) = pipeline.publisher.changes(NOW_MS + 2)
    snapshot = orjson.loads(made.snapshot)
    assert (snapshot["allocation"]["serve"], [arm["weight"] for arm in snapshot["arms"]]) == ("a", [1, 0])
    assert snapshot["as_of"] == orjson.loads(before.snapshot)["as_of"]
