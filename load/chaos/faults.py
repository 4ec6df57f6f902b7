"""Every fault of the chaos run. Each returns once it is over, and may overlap with any other."""

import asyncio
import functools
import sys
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random
from subprocess import PIPE
from typing import Any, TypeVar

from aiokafka.admin import NewPartitions
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import GroupIdNotFound, for_code
from aiokafka.protocol.admin import DeleteGroupsRequest

from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.local import LocalKafka
from load.chaos import disks, events
from load.chaos.fleet import Seat, stopped
from load.chaos.sender import BROKER_TROUBLE, send_latin1_header
from load.harness import admin

T = TypeVar("T")

_SESSION_TIMEOUT_S = 10
_PATIENCE_S = 120
# Longer than any timeout of the workers and their libraries.
_LONG_OUTAGE_S = 100
_EAGER_COMPACTION = {
    "cleanup.policy": "compact",
    "segment.ms": "2000",
    "min.cleanable.dirty.ratio": "0.01",
    # The product asks for more than its longest recovery, and a pause can fall in one.
    "min.compaction.lag.ms": "20000",
    "delete.retention.ms": "60000",
}


@dataclass
class Stage:
    kafka: LocalKafka
    cluster: Cluster
    topics: Topics
    seats: list[Seat]
    definitions: str
    brokers: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Held by a fault that takes a broker away."""
    editing: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def victim(self, random: Random) -> Seat:
        """A seat whose worker is running, as soon as there is one."""
        order = random.sample(self.seats, len(self.seats))
        while not (running := [seat for seat in order if seat.worker and not seat.paused]):
            await asyncio.sleep(0.1)
        return running[0]


async def patiently[T](attempt: Callable[[], Awaitable[T]]) -> T:
    """Try again while another fault has the brokers."""
    deadline = time.time() + _PATIENCE_S
    while True:
        try:
            return await attempt()
        except BROKER_TROUBLE:
            if time.time() > deadline:
                raise
            await asyncio.sleep(1)


async def compact_eagerly(stage: Stage) -> None:
    changelogs = stage.topics.units, stage.topics.arms, stage.topics.control
    async with stage.cluster.admin() as client:
        settings = [ConfigResource(ConfigResourceType.TOPIC, name, _EAGER_COMPACTION) for name in changelogs]
        await client.alter_configs(settings)


async def kill(stage: Stage, random: Random) -> None:
    (await stage.victim(random)).kill()


async def kill_in_recovery(stage: Stage, random: Random) -> None:
    """Restart a worker behind a slow link, which stretches its recovery, and kill it before it is ready."""
    seat = await stage.victim(random)
    await seat.terminate()
    deadline = time.time() + 20
    while not await seat.passes("livez") and time.time() < deadline:
        await asyncio.sleep(0.05)
    with _slowed(seat, 0.03):
        deadline = time.time() + random.uniform(0.5, 5)
        while not await seat.passes("readyz") and time.time() < deadline:
            await asyncio.sleep(0.05)
        seat.kill()


async def terminate(stage: Stage, random: Random) -> None:
    await (await stage.victim(random)).terminate()


async def pause(stage: Stage, random: Random) -> None:
    await (await stage.victim(random)).pause(_SESSION_TIMEOUT_S + random.uniform(2, 6))


async def scale(stage: Stage, random: Random) -> None:
    seats = random.sample(stage.seats, len(stage.seats))
    for size in 1, 3, 2, 1:
        async with stopped(seats[size:]):
            await asyncio.sleep(8 if size == 3 else 4)


async def kill_all(stage: Stage, random: Random) -> None:
    await stage.victim(random)
    for seat in stage.seats:
        seat.kill()


async def kill_brokers(stage: Stage, random: Random) -> None:
    async with stage.brokers:
        stage.kafka.kill()
        await asyncio.sleep(random.uniform(0, 3))
        await asyncio.to_thread(stage.kafka.start)


async def long_outage(stage: Stage, random: Random) -> None:
    """One worker is started during it. None may need a restart from then on, until the brokers are back."""
    async with stage.brokers:
        (await stage.victim(random)).kill()
        # A broker that shuts down first tells its clients that their partitions have no leader.
        await asyncio.to_thread(random.choice((stage.kafka.kill, stage.kafka.stop)))
        before = [seat.restarts.copy() for seat in stage.seats]
        await asyncio.sleep(_LONG_OUTAGE_S)
        for seat, earlier in zip(stage.seats, before, strict=True):
            if died := list(seat.restarts - earlier):
                raise BetastreamError(f"a worker did not ride out the outage: {died[0]}")
        await asyncio.to_thread(stage.kafka.start)


async def lose_leader(stage: Stage, random: Random) -> None:
    """Kill the leader of a partition of `facts`, for long enough that another is elected."""

    async def leader() -> int:
        async with stage.cluster.admin() as client:
            (topic,) = await client.describe_topics([stage.topics.facts])
        if not topic["partitions"] or any(len(partition["isr"]) < 2 for partition in topic["partitions"]):
            raise BetastreamError("the replicas have not caught up since the last fault")
        return int(random.choice(topic["partitions"])["leader"])

    async with stage.brokers:
        node = stage.kafka.nodes[await patiently(leader) - 1]
        node.kill()
        await asyncio.sleep(random.uniform(8, 12))
        await asyncio.to_thread(node.start)


async def slow_link(stage: Stage, random: Random) -> None:
    with _slowed(await stage.victim(random), random.choice((0.025, 0.1, 0.4))):
        await asyncio.sleep(random.uniform(3, 8))


async def cut_link(stage: Stage, random: Random) -> None:
    """Silence, and then either all that was held back arrives late, or the connections are reset."""
    link = (await stage.victim(random)).link
    link.silences += 1
    await asyncio.sleep(random.choice((0.3, 1, 3, _SESSION_TIMEOUT_S + 3)))
    if random.random() < 0.7:
        link.reset()
    link.silences -= 1


async def compact(stage: Stage, random: Random) -> None:
    """Once the cleaner has really removed records from both changelogs, make a worker restore from them."""

    async def find_gaps() -> None:
        for topic in stage.topics.units, stage.topics.arms:
            if not await _has_gap(stage.cluster, topic):
                raise BetastreamError(f"{topic} was never compacted")

    await patiently(find_gaps)
    await terminate(stage, random)


async def rewind(stage: Stage, random: Random) -> None:
    async def commit_zeros() -> None:
        partitions = await admin.end_offsets(stage.cluster, [stage.topics.assignments, stage.topics.outcomes])
        await admin.set_offsets(stage.cluster, stage.topics.ingest_group, dict.fromkeys(partitions, 0))

    async with stopped(stage.seats):
        await patiently(commit_zeros)


async def expire_offsets(stage: Stage, random: Random) -> None:
    async with stopped(stage.seats):
        await patiently(lambda: delete_group(stage.cluster, stage.topics.ingest_group))


async def delete_group(cluster: Cluster, group: str) -> None:
    """Kafka drops its offsets, as when they expire. It refuses while the group has members."""
    async with cluster.admin() as client:
        reply = await client._send_request(DeleteGroupsRequest([group]), await client.find_coordinator(group))
    for _, code in reply.results:
        if code and for_code(code) is not GroupIdNotFound:
            raise for_code(code)


async def reread(stage: Stage, random: Random) -> None:
    command = [sys.executable, "-m", "betastream", "reread", f"--since={random.choice(('10s', '1m', '1d'))}"]
    command += [f"--brokers={stage.cluster.brokers}", f"--name={stage.topics.name}"]

    async def ask() -> None:
        process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=PIPE)
        _, complaint = await process.communicate()
        if process.returncode:
            raise BetastreamError(complaint.decode())

    await patiently(ask)


async def poison(stage: Stage, random: Random) -> None:
    """Large valid events that compress to almost nothing, and a header's name that is not UTF-8.

    The second goes to an input that the judge does not read, since its own client would stop there.
    """
    units = [f"large-{random.getrandbits(64):x}" for _ in range(40)]

    async def send() -> None:
        options = {"compression_type": "zstd", "max_batch_size": 64 << 20, "linger_ms": 500}
        async with stage.cluster.producer(**options) as producer:
            for unit in units:
                event = events.enrolment("trial", unit, int(time.time() * 1000))
                await producer.send(stage.topics.assignments, event[:-1] + b" " * 850_000 + b"}", partition=0)
        await send_latin1_header(stage.cluster, stage.topics.resent, [b"{"])

    await patiently(send)


async def abort(stage: Stage, random: Random) -> None:
    """One transaction that commits and one that aborts, each of new units that would change the counts."""
    identity = f"chaos-{random.getrandbits(64):x}"

    async def transact() -> None:
        options = {"transactional_id": identity, "transaction_timeout_ms": 10_000}
        async with stage.cluster.producer(**options) as producer:
            for end in producer.commit_transaction, producer.abort_transaction:
                await producer.begin_transaction()
                for number in range(20):
                    unit = f"{identity}-{end.__name__}-{number}"
                    value = events.enrolment("trial", unit, int(time.time() * 1000))
                    await producer.send(stage.topics.assignments, value)
                    await producer.send(
                        stage.topics.outcomes, b'{"unit": "%s", "success": 1}' % unit.encode()
                    )
                await producer.flush()
                await asyncio.sleep(random.uniform(0, 1.5))
                await end()

    await patiently(transact)


async def add_partition(stage: Stage, random: Random) -> None:
    topic = random.choice((stage.topics.assignments, stage.topics.outcomes))

    async def grow() -> None:
        count = len(await admin.end_offsets(stage.cluster, [topic])) + 1
        async with stage.cluster.admin() as client:
            for _, code, _ in (await client.create_partitions({topic: NewPartitions(count)})).topic_errors:
                if code:
                    raise for_code(code)

    async with stage.brokers:
        await patiently(grow)


async def edit(stage: Stage, random: Random) -> None:
    async with stage.editing:
        stage.definitions = events.definitions(random)
        for seat in random.sample(stage.seats, len(stage.seats)):
            seat.config.write_text(stage.definitions)
            await asyncio.sleep(random.uniform(0, 3))


async def split_sources(stage: Stage, random: Random) -> None:
    """For a while some workers, or all, have sources that skip every outcome."""
    async with stage.editing:
        seats = random.sample(stage.seats, random.randint(1, len(stage.seats)))
        for text in stage.definitions + events.blind_sources(stage.topics.outcomes), stage.definitions:
            for seat in seats:
                seat.config.write_text(text)
                await asyncio.sleep(random.uniform(0, 1))
            await asyncio.sleep(4)


async def share_folder(stage: Stage, random: Random) -> None:
    """From now on, two workers are given one folder."""
    seat, other = random.sample(stage.seats, 2)
    async with stopped([seat]):
        seat.data = other.data


def _on_a_seat(strike: Callable[[Seat, Random], Awaitable[None]]) -> Fault:
    @functools.wraps(strike)
    async def fault(stage: Stage, random: Random) -> None:
        await strike(await stage.victim(random), random)

    return fault


@contextmanager
def _slowed(seat: Seat, delay_s: float) -> Iterator[None]:
    seat.link.delay_s += delay_s
    try:
        yield
    finally:
        seat.link.delay_s -= delay_s


async def _has_gap(cluster: Cluster, topic: str) -> bool:
    ends = await admin.end_offsets(cluster, [topic])
    async with cluster.consumer() as consumer, asyncio.timeout(30):
        consumer.assign(list(ends))
        for partition, end in ends.items():
            for offset in range(end):
                if (await consumer.getone(partition)).offset != offset:
                    return True
    return False


Fault = Callable[[Stage, Random], Coroutine[Any, Any, None]]

# How often each comes, beside the others.
_SHARES: dict[Fault, float] = {
    kill: 11,
    kill_in_recovery: 6,
    terminate: 10,
    pause: 7,
    scale: 2,
    kill_all: 3,
    kill_brokers: 1,
    lose_leader: 2,
    long_outage: 0.3,
    slow_link: 10,
    cut_link: 11,
    compact: 4,
    rewind: 2,
    expire_offsets: 1,
    reread: 2,
    poison: 1,
    abort: 8,
    add_partition: 3,
    edit: 10,
    split_sources: 3,
}
_DISK_SHARES: dict[Fault, float] = {
    _on_a_seat(disks.kill_in_write): 6,
    _on_a_seat(disks.delete_folder): 2,
    _on_a_seat(disks.stale_folder): 2,
    _on_a_seat(disks.foreign_folder): 2,
    _on_a_seat(disks.spoil_files): 5,
    _on_a_seat(disks.full_disk): 4,
    share_folder: 1,
}
_SHARES |= _DISK_SHARES
FAULTS = {fault.__name__.replace("_", "-"): fault for fault in _SHARES}
DISK_FAULTS = {name for name, fault in FAULTS.items() if fault in _DISK_SHARES}


def schedule(random: Random, count: int, names: Sequence[str]) -> list[str]:
    """`count` faults in a random order, with each of `names` at least once if there is room."""
    weights = [_SHARES[FAULTS[name]] for name in names]
    chosen = random.sample(names, min(count, len(names)))
    chosen += random.choices(names, weights, k=count - len(chosen))
    random.shuffle(chosen)
    return chosen
