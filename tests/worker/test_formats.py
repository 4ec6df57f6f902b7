"""Every release must read what earlier ones stored. The samples are real records: never regenerate them.

Each file holds every record of a small deployment's topics, as a stopped worker left them. To add one for a
new format, run a worker under its `config`, send its events, and dump the topics the same way.
"""

import asyncio
import base64
import json
from pathlib import Path

import pytest

from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.errors import BetastreamError
from betastream.join.shard import Room, Shard
from betastream.model import stored
from betastream.model.wire import FactsRecord
from betastream.posterior.ledger import Ledger
from betastream.worker.changelog.recovery import Progress
from betastream.worker.cluster.control import Control
from betastream.worker.cluster.report_records import Unwrapper
from tests import reference
from tests.feeding import NOW_MS, recovery_from, snapshots

SAMPLES = sorted((Path(__file__).parent.parent / "data" / "formats").glob("*.json"))


class Sample:
    def __init__(self, path):
        vars(self).update(json.loads(path.read_text()))
        self.definitions = parse_definitions(self.config)
        self.expected = reference.count(self.config, self.assignments, self.outcomes, self.as_of_ms)

    def records(self, topic):
        for key, value, time_ms in self.topics[topic]:
            yield key and key.encode(), value and base64.b64decode(value), time_ms

    def restored(self, room=None):
        recovery = recovery_from([record[:2] for record in self.records("units")])
        return asyncio.run(recovery.restore(self.definitions, room)).progress.shard


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def sample(request):
    return Sample(request.param)


def test_there_is_a_sample_of_the_format_that_we_write():
    assert SAMPLES[-1].stem == str(stored.FORMAT)


def test_facts(sample):
    progress = Progress(Shard(sample.definitions))
    for offset, (_, value, time_ms) in enumerate(sample.records("facts")):
        progress.take(stored.decode(value, FactsRecord, "facts"), offset, time_ms)
    assert reference.counts_in(snapshots(progress.shard)) == sample.expected


@pytest.mark.parametrize("room", [Room(), Room(0)], ids=["in memory", "on disk"])
def test_units(sample, room):
    shard = sample.restored(room)
    assert "old" in shard.frozen.experiments
    assert reference.counts_in(snapshots(shard)) == sample.expected


@pytest.mark.parametrize("kept_as", ["saves", "checkpoint"])
def test_links_erasures_and_assignments_from_before_a_start(kept_as):
    sample = json.loads((SAMPLES[0].parent.parent / "linked-facts.json").read_text())
    shard = Shard(parse_definitions(sample["config"]), NOW_MS)
    for record in sample[kept_as]:
        shard.add(stored.decode(base64.b64decode(record), FactsRecord, "units").block)
    for config in (sample["config"], ""):
        shard.define(parse_definitions(config))
        expected = reference.count(config, sample["assignments"], sample["outcomes"], NOW_MS)
        assert reference.counts_in(snapshots(shard)) == expected


def test_forgotten_units_keep_their_periods_groups_and_live_posterior(sample):
    published = {key.decode(): json.loads(value) for key, value, _ in sample.records("snapshots")}
    for made in snapshots(sample.restored()):
        old = published[made["experiment"]]
        assert made["periods"] == old["periods"]
        for part, fields in (("groups", ("assigned", "successes", "failures")), ("live", ("alpha", "beta"))):
            now, then = (
                [[arm[f] for f in fields] for arm in (each[part] or {}).get("arms", [])]
                for each in (made, old)
            )
            assert now == then
        assert made["checks"]["sample_ratio"]["evidence"] == old["checks"]["sample_ratio"]["evidence"]


def test_tallies(sample):
    """Workers read only new ones. Those of an older format are passed over, as their shards report afresh."""
    unwrapper, made = Unwrapper("tallies"), []
    for partition in ("tallies-0", "tallies-1"):
        ledger = Ledger(sample.definitions, 1)
        for _, value, _ in sample.records(partition):
            for report in unwrapper.take(value).reports:
                ledger.take(report)
        made += [ledger.head(name, 1, False) | ledger.body(name, None) for name in ledger.counted]
    assert reference.counts_in(made) == (sample.expected if value[0] == stored.FORMAT else {})


def test_control(sample):
    names = Names(sample.definitions)
    control = Control("control", None, names)
    for offset, (_, value, _) in enumerate(sample.records("control")):
        control.take(value, offset)
    assert (control.manifest.shards, set(control.stamps), set(control.resends)) == (1, {0}, {0, 1})
    assert names.admit("e", [("arm", "a")]) is None
    assert names.drain() == []


def test_arms_and_snapshots(sample):
    rows = {json.loads(key): json.loads(value) for key, value, _ in sample.records("arms")}
    latest = {key: json.loads(value) for key, value, _ in sample.records("snapshots")}
    assert reference.counts_in(latest.values()) == sample.expected
    stored.check_format(rows["e"]["format"], "arms")
    assert rows["e"]["weights"] == {arm["arm"]: arm["weight"] for arm in latest[b"e"]["arms"]}
    assert (
        rows["e"]["metrics"]["default"]["a"]["alpha"]
        == sample.expected["e"]["metrics"]["default"]["a"]["alpha"]
    )


@pytest.mark.parametrize(
    ("record", "cause"), [(b"\x03", "format 3"), (b"{}", "did not write"), (b"\x01x", "did not write")]
)
def test_a_newer_or_foreign_record_is_refused_with_the_way_out(record, cause):
    with pytest.raises(BetastreamError, match=f"{cause}.*betastream rebuild"):
        stored.decode(record, FactsRecord, "facts")
