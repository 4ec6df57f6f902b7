"""Reports that are lost, repeated or stale never make a wrong snapshot."""

import itertools

import orjson
import pytest

from betastream import limits
from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from betastream.events.names import Names
from betastream.events.routing import route
from betastream.join.reporter import Reporter
from betastream.join.shard import Shard
from betastream.posterior.ledger import Ledger
from betastream.worker.agenda import Agenda
from betastream.worker.control import Manifest
from betastream.worker.publisher import Publisher
from tests.feeding import NOW_MS, blocks_of
from tests.worker.steps import assigned, outcome

DEFINITIONS = parse_definitions("")
TIMES_MS = itertools.count(NOW_MS, 5_000)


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
    return Publisher(0, Manifest(2, 1, 100), Ledger(DEFINITIONS, 2), Names(DEFINITIONS), table or {})


def published(publisher, *reports):
    for report in reports:
        publisher.take(report, None)
    snapshots = [orjson.loads(made.snapshot) for made in publisher.changes(next(TIMES_MS))]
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
    assert (set(busiest.totals), busiest.clock_ms) == ({"e"}, NOW_MS)
    assert (set(rest.totals), rest.clock_ms) == (set("abc"), NOW_MS + 1_000)

    shard.define(parse_definitions('[defaults]\nwindow = "1h"\n'))
    assert len(reporter.report(2, "", most=1)[0].totals) == 4
    reporter.resend(0)
    assert len(reporter.report(3, "", most=1)[0].totals) == 4


def test_with_many_experiments_waiting_counts_go_first_and_checks_follow():
    shard, events = Shard(DEFINITIONS), [assigned(1, experiment=f"e{n}") for n in range(300)]
    shard.add(*blocks_of("", events))
    reporter = Reporter(shard, 0, 1)
    publisher = Publisher(0, Manifest(1, 1, 0), Ledger(DEFINITIONS, 1), Names(DEFINITIONS), {})
    checked = []
    for position in (1, 2):
        reports = reporter.report(position, DEFINITIONS.stamp())
        reporter.add_detail(reports, lambda: True)
        publisher.take(reports[0], None)
        made = {each.experiment: orjson.loads(each.snapshot) for each in publisher.changes(next(TIMES_MS))}
        checked.append({name for name, snapshot in made.items() if "sample_ratio" in snapshot["checks"]})
    assert 0 < len(checked[0]) < 150
    assert (len(checked[0] | checked[1]), publisher.waiting) == (300, 0)


def test_checks_rest_between_snapshots_and_then_catch_up_with_no_new_event():
    shard = Shard(DEFINITIONS)
    reporter = Reporter(shard, 0, 1)
    publisher = Publisher(0, Manifest(1, 1, 0), Ledger(DEFINITIONS, 1), Names(DEFINITIONS), {})
    seen = []
    for position, (units, time_ms) in enumerate([(10, 0), (20, 100), (0, 200), (0, 2_000), (0, 4_000)]):
        for block in blocks_of("", map(assigned, range(units))):
            shard.add(block)
        reports = reporter.report(position, DEFINITIONS.stamp())
        reporter.add_detail(reports, lambda: True)
        publisher.take(reports[0], None)
        for made in publisher.changes(NOW_MS + time_ms):
            snapshot = orjson.loads(made.snapshot)
            seen.append((snapshot["arms"][0]["assigned"], *snapshot["periods"]["arms"][0]["assigned"]))
    assert (seen, publisher.waiting) == ([(10, 10), (20, 10), (20, 20)], 0)


def test_a_whole_report_repeats_the_detail_unless_the_rules_have_changed():
    shard = Shard(DEFINITIONS)
    shard.add(*blocks_of("", [assigned(1), assigned(1, experiment="f")]))
    reporter = Reporter(shard, 0, 1)
    (first,) = reporter.report(1, "")
    reporter.add_detail([first], lambda: True)
    reporter.resend(0)
    assert reporter.report(2, "")[0].details == first.details != {}

    shard.define(parse_definitions('[experiments.e]\nwindow = "1h"\n[experiments.f]\nprior = [2, 2]\n'))
    assert reporter.report(3, "")[0].details == {"e": []}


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
