"""When a shard is saved, by a clock that the test moves, and what a restore then gives."""

import asyncio
from types import SimpleNamespace

from betastream.definitions.model import Definitions
from betastream.join.shard import Shard
from betastream.kafka.admin.topics import Topics
from betastream.model import stored
from betastream.model.wire import FactsRecord
from betastream.worker.changelog.recovery import Progress, Restored
from betastream.worker.changelog.saves import Known
from betastream.worker.cluster.control import Manifest
from betastream.worker.join.owned_shard import OwnedShard
from betastream.worker.join.passing import Passing
from betastream.worker.pacing import Pacing
from tests.feeding import NOW_MS, blocks_of, recovery_from
from tests.worker.steps import assigned

PACING = Pacing(save_s=10, save_clock_s=100, save_facts=500)


class Saving:
    """A shard whose changelog is a dictionary, as compaction would leave it."""

    def __init__(self):
        self.records, self.bytes_written = {}, 0
        context = SimpleNamespace(
            topics=Topics("t"), manifest=Manifest(1, 1, 0), producer=self, pacing=PACING
        )
        self.owned = OwnedShard(
            context, 0, Restored(Progress(Shard(Definitions())), Known()), None, Passing(context), 0
        )

    async def send(self, topic, value, key, partition):
        self.records[key] = value
        self.bytes_written += len(value or b"")
        return asyncio.sleep(0, SimpleNamespace(offset=-1))

    def turn(self, now_s, units=None):
        """Takes a record of these units, if any is given. Returns the position and facts that are saved."""
        if units is not None:
            record = FactsRecord.of(*blocks_of("", map(assigned, units))) if units else FactsRecord()
            offset = self.owned.progress.position
            self.owned.take(SimpleNamespace(value=stored.encode(record), offset=offset, timestamp=NOW_MS))
        if self.owned.is_save_due(now_s, is_behind=False):
            asyncio.run(self.owned.save(now_s))
        restored = asyncio.run(recovery_from(list(self.records.items())).restore(Definitions())).progress
        return restored.position, restored.shard.size_facts


def test_the_first_record_is_saved_at_once_and_later_facts_after_an_interval():
    saving = Saving()
    assert saving.turn(0) == (0, 0)
    assert saving.turn(1, [1]) == (1, 1)
    assert saving.turn(2, [2]) == saving.turn(11) == (1, 1)
    assert saving.turn(12) == (2, 2)


def test_many_facts_do_not_wait():
    saving = Saving()
    saving.turn(0, [0])
    assert saving.turn(1, range(1, 500)) == (1, 1)
    assert saving.turn(1, [500]) == (3, 501)


def test_repeats_and_ticks_are_saved_seldom_and_silence_never():
    saving = Saving()
    saving.turn(0, [1])
    assert saving.turn(50, [1]) == saving.turn(100, []) == (1, 1)
    assert saving.turn(101) == (3, 1)
    written = len(saving.records)
    assert (saving.turn(10_000), len(saving.records)) == ((3, 1), written)


def test_a_trickle_leaves_one_save():
    saving = Saving()
    for unit in range(20):
        assert saving.turn(11 * unit, [unit]) == (unit + 1, unit + 1)
    assert len({key.rpartition(b"/")[0] for key, value in saving.records.items() if value}) == 1


def test_a_steady_stream_leaves_few_saves_and_no_fact_is_written_more_than_twice():
    saving, facts = Saving(), 45_000
    for turn, start in enumerate(range(0, facts, 750)):
        assert saving.turn(11 * turn, range(start, start + 750)) == (turn + 1, start + 750)
    assert len({key.rpartition(b"/")[0] for key, value in saving.records.items() if value}) < 10
    assert sum(len(value or b"") for value in saving.records.values()) < 50 * facts
    assert saving.bytes_written < 2 * 50 * facts
