"""While one experiment's units on disk are recounted, its last snapshot stands and the others go on."""

import itertools

import orjson

from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.join.cells.reporter import Reporter
from betastream.join.retention.sweep import Sweep
from betastream.join.shard import Room, Shard
from betastream.posterior.ledger import Ledger
from betastream.worker.cluster.control import Manifest
from betastream.worker.pacing import Pacing
from betastream.worker.posterior.publisher import Publisher
from tests.feeding import NOW_MS, blocks_of
from tests.worker.steps import assigned, outcome

CONFIG = '[experiments.e]\nforget_after = "1d"\n'


def test_an_experiment_has_no_snapshot_until_its_recount_is_done():
    definitions = parse_definitions(CONFIG)
    shard = Shard(definitions, NOW_MS, room=Room(in_background=True))
    recent = [assigned(n, experiment="ef"[n % 2], timestamp=NOW_MS - 120_000) for n in range(100)]
    shard.add(*blocks_of(CONFIG, [assigned("forgotten"), *recent]))
    shard = Sweep(shard).carry_out()
    shard.spill()
    reporter, turns = Reporter(shard, 0, 1), itertools.count(1)
    publisher = Publisher(0, Manifest(1, 1, 0), Ledger(definitions, 1), Names(definitions), {}, Pacing())

    def published(most=None):
        turn = next(turns)
        (report,) = reporter.report(turn, shard.definitions.stamp(), most)
        publisher.take(report, None, reporter.withheld)
        now_ms = NOW_MS + 10_000 * turn
        made = filter(None, [*publisher.changes(now_ms), *publisher.refreshes(now_ms)])
        arms = {
            each.experiment: orjson.loads(each.snapshot)["metrics"]["default"]["arms"][0] for each in made
        }
        return {name: (arm["pending"], arm["missing"], arm["successes"]) for name, arm in arms.items()}

    assert published() == {"e": (50, 1, 0), "f": (50, 0, 0)}
    shard.define(edited := parse_definitions(CONFIG + 'window = "1m"\n'))
    publisher.define(edited)
    for unit in range(1, 100, 2):
        shard.add(*blocks_of("", (), [outcome(unit, experiment="f", timestamp=NOW_MS)]))
        reporter.resend(0)
        assert published() == {"f": (50 - (unit + 1) // 2, 0, (unit + 1) // 2)}
        shard.work()
        if not shard.is_recounting:
            break
    assert unit > 3
    assert published(most=0)["e"] == (0, 51, 0)
