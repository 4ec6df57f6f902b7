"""Whatever writers die, pause or overlap, the changelog restores to the state at some position."""

import asyncio
import random
from contextlib import suppress
from types import SimpleNamespace

import pytest
from aiokafka import TopicPartition

from betastream.definitions.model import Definitions
from betastream.join.clock import Clock
from betastream.model import stored
from betastream.model.routing import select
from betastream.worker.changelog.saves import CHECKPOINT, Head, Known, Writer
from tests.feeding import blocks_of, recovery_from
from tests.seeds import some_of
from tests.worker.steps import assigned

PARTITION = TopicPartition("units", 0)
# One fact for each position in the log.
LOG = [select(block) for n in range(200) for block in blocks_of("", [assigned(n, timestamp=n)])]


class Killed(Exception):
    pass


class Topic:
    """Stands for a producer that may be killed at any record, and lets others write between its records."""

    def __init__(self, rng, deaths):
        self.rng, self.deaths, self.records = rng, deaths, []

    async def send(self, topic, value, key, partition):
        for _ in range(self.rng.choice([0, 1, 30])):
            await asyncio.sleep(0)
        if self.rng.random() < self.deaths:
            raise Killed
        self.records.append((key, value))
        written = asyncio.get_running_loop().create_future()
        written.set_result(SimpleNamespace(offset=len(self.records) - 1))
        return written


async def restored(topic, compacted):
    """Its position is checked against the facts that come with it."""
    found = await recovery_from(topic.records, compacted).restore(Definitions())
    shard, position = found.progress.shard, found.progress.position
    assert sorted(shard.units.entries["time_ms"][1:]) == [1_000 * n for n in range(position)]
    return found


async def own(topic, acknowledged):
    rng = topic.rng
    least, found = max(acknowledged), await restored(topic, rng.random() < 0.5)
    writer = Writer(topic, PARTITION, found.known)
    start = end = found.progress.position
    assert end >= least
    for _ in range(4):
        end = min(end + rng.randint(1, 4), len(LOG))
        first = CHECKPOINT if rng.random() < 0.25 else start
        await writer.write(first, end, Head(0, Clock(), 0), LOG[max(first, 0) : end])
        acknowledged.append(end)
        start = start if first == start and rng.random() < 0.5 else end


@pytest.mark.parametrize("seed", some_of(range(60), one_in=3))
def test_no_acknowledged_save_is_ever_lost(seed, monkeypatch):
    monkeypatch.setattr(stored, "PIECE_BYTES", 70)
    topic, acknowledged = Topic(random.Random(seed), deaths=0.01), [0]

    async def owners():
        for _ in range(6):
            with suppress(Killed):
                await own(topic, acknowledged)

    async def overlapping():
        await asyncio.gather(owners(), owners(), owners())

    asyncio.run(overlapping())
    assert asyncio.run(restored(topic, compacted=True)).progress.position >= max(acknowledged) > 0


def test_a_checkpoint_leaves_only_itself():
    topic = Topic(random.Random(0), deaths=0)

    async def write():
        writer = Writer(topic, PARTITION, Known())
        for position in range(5):
            await writer.write(position, position + 1, Head(0, Clock(), 0), [LOG[position]])
        await writer.write(CHECKPOINT, 5, Head(0, Clock(), 0), LOG[:5])

    asyncio.run(write())
    assert [save.start for save in asyncio.run(restored(topic, compacted=True)).known.saves] == [CHECKPOINT]
