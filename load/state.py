"""What stored state costs: memory, speed at size, recovery, a soak with `forget_after`, and a bot."""

import asyncio
import re
import signal
import time
from collections.abc import Awaitable, Callable, Iterable
from urllib.request import ProxyHandler, build_opener

import click
import numpy as np
from aiokafka import TopicPartition

from betastream.definitions.model import Definitions
from betastream.demo.worker import LocalWorker
from betastream.join.shard import Shard
from betastream.kafka.admin.provision import provision
from betastream.kafka.read.follow import follow
from betastream.model.facts import FACT, Block
from betastream.model.wire import FactsRecord
from betastream.worker.changelog.recovery import READ_OPTIONS, Progress, Recovery, log_of
from betastream.worker.changelog.saver import Saver
from betastream.worker.changelog.saves import Known, Writer
from load.harness import fill
from load.harness.bench import Bench, benchmark
from load.harness.processes import cpu_s, peak_bytes, ready
from load.harness.progress import following

_MIB = 1 << 20


def gauge(worker: LocalWorker, name: str) -> float:
    with build_opener(ProxyHandler({})).open(f"{worker.url}/metrics", timeout=30) as reply:
        lines = re.findall(rf"^(?:betastream_)?{name}(?:{{.*}})? (.*)", reply.read().decode(), re.MULTILINE)
    return sum(map(float, lines))


async def size(bench: Bench, scale: float) -> None:
    """The standard workload, long enough to store 20 million facts, and then a restart."""
    async with bench.inputs("standard", int(10_600_000 * scale)) as inputs:
        expected, name = inputs.workload.expected(), inputs.topics.name
        async with following(bench.cluster, inputs.topics.snapshots) as progress:
            with bench.worker(name) as worker:
                await progress.reach(expected, worker.check)
                await asyncio.sleep(10)
                facts, resident = (
                    gauge(worker, "state_facts"),
                    gauge(worker, "process_resident_memory_bytes"),
                )
                print(
                    f"size: {facts:,.0f} facts in {resident / _MIB:,.0f} MiB resident "
                    f"(peak {peak_bytes(worker) / _MIB:,.0f}): {resident / facts:.1f} bytes a fact, all told"
                )
            times, done = np.array(progress.curve).T
            early, late = (
                0.15 * inputs.workload.events / np.diff(np.interp(shares, done / done[-1], times))[0]
                for shares in ((0.025, 0.175), (0.83, 0.98))
            )
            print(f"size: {early:,.0f} events a second around a tenth of the way, {late:,.0f} near the end")
        with bench.worker(name) as worker:
            await ready(worker)
            took_s = gauge(worker, "recovery_seconds")
            if gauge(worker, "state_facts") != facts or gauge(worker, "facts_total"):
                raise click.ClickException("the restart did not get every fact from the changelog alone")
            print(f"recovery: {took_s:.1f} s, {facts / took_s:,.0f} facts a second")


async def soak(bench: Bench, scale: float) -> None:
    """Steady traffic for twelve windows, with units forgotten one window after they close."""
    window_s, rate = 5, 100_000 * scale
    definitions = f'[defaults]\nwindow = "{window_s}s"\nforget_after = "{window_s}s"\ngrace = "2s"\n'
    sizes: dict[tuple[int, bytes], int] = {}

    async def watch_changelog(topic: str) -> None:
        async for records in follow(bench.cluster, topic):
            sizes.update(((record.partition, record.key), len(record.value or b"")) for record in records)

    async with bench.inputs("standard", int(rate * 12.5 * window_s / 1.95), fill=False) as inputs:
        with bench.worker(inputs.topics.name, definitions) as worker:
            await ready(worker)
            async with following(bench.cluster, inputs.topics.snapshots) as progress:
                watching = asyncio.create_task(watch_changelog(inputs.topics.units))
                feeding = asyncio.create_task(inputs.feed(rate))
                for window in range(1, 13):
                    await asyncio.sleep(window_s)
                    print(
                        f"soak: window {window}: {gauge(worker, 'state_facts'):,.0f} facts, "
                        f"{gauge(worker, 'process_resident_memory_bytes') / _MIB:.0f} MiB resident, "
                        f"{sum(sizes.values()) / _MIB:.0f} MiB of changelog that compaction would keep"
                    )
                await feeding
                await progress.reach(inputs.workload.expected(), worker.check)
                watching.cancel()
    print("soak: the counts are right")


async def trickle(bench: Bench, scale: float) -> None:
    """One event a save, as from days of a quiet stream, against the same facts in one save."""
    count = int(35_000 * scale)
    facts = np.zeros(count, FACT)
    facts["unit_low"] = np.random.default_rng(bench.seed).integers(1 << 63, size=count)
    facts["experiment"] = facts["arm"] = 1
    async with bench.fresh_topics() as topics, bench.cluster.producer() as producer:
        await provision(bench.cluster, topics, 2)
        for shard, step in enumerate((count, 1)):
            changelog = TopicPartition(topics.units, shard)
            progress = Progress(Shard(Definitions()))
            saver = Saver(Writer(producer, changelog, Known()), progress)
            for start in range(0, count, step):
                block = Block(facts[start : start + step], ["", "e"])
                progress.take(FactsRecord.of(block), progress.position, 0)
                saver.add(block)
                await saver.save()
            async with bench.cluster.consumer(**READ_OPTIONS) as consumer:
                began = time.perf_counter()
                restored = await Recovery(log_of(consumer, changelog), topics.units).restore(Definitions())
                took_s = time.perf_counter() - began
            print(
                f"trickle: {restored.progress.shard.size_facts:,} facts saved {step:,} at a time leave "
                f"{len(restored.known.saves)} saves, and restore in {took_s:.2f} s before any compaction"
            )


async def bot(bench: Bench, scale: float) -> None:
    """One unit's million events, in order and dated at random, against as many from ordinary units."""
    count = int(500_000 * scale)
    shuffled = (
        np.random.default_rng(bench.seed).integers(1_700_000_000_000, 1_700_080_000_000, count).tolist()
    )
    senders: list[tuple[str, Iterable[int], list[int]]] = [
        ("ordinary units", range(count), sorted(shuffled)),
        ("one bot", [0] * count, sorted(shuffled)),
        ("one bot, dated at random,", [0] * count, shuffled),
    ]
    events = (b'"arm":"a"', b'"success":true')
    for title, units, times in senders:
        async with bench.fresh_topics() as topics, bench.cluster.producer(max_batch_size=500_000) as producer:
            with bench.worker(topics.name) as worker:
                await ready(worker)
                worker.process.send_signal(signal.SIGSTOP)  # so that both meet a full backlog
                for topic, field in zip((topics.assignments, topics.outcomes), events, strict=True):
                    await fill.send(producer, TopicPartition(topic, 0), _records(field, units, times))
                began_s = cpu_s(worker)
                worker.process.send_signal(signal.SIGCONT)
                while gauge(worker, "facts_total") < 2 * count:
                    worker.check()
                    await asyncio.sleep(0.1)
                print(
                    f"bot: {2 * count:,} events from {title} took {cpu_s(worker) - began_s:.2f} CPU-seconds"
                )


def _records(field: bytes, units: Iterable[int], times: list[int]) -> Iterable[tuple[bytes, bytes]]:
    template = b'{"experiment":"e","unit":"%09d","timestamp":%d,' + field + b"}"
    return ((b"", template % pair) for pair in zip(units, times, strict=True))


_PARTS: dict[str, Callable[[Bench, float], Awaitable[None]]] = {
    part.__name__: part for part in (size, soak, trickle, bot)
}


@benchmark
@click.option("--only", type=click.Choice(list(_PARTS)), multiple=True, default=list(_PARTS))
@click.option("--scale", type=click.FloatRange(0.01, 10), default=1.0, help="A share of the full sizes.")
async def main(bench: Bench, only: tuple[str, ...], scale: float) -> None:
    """Measure what stored state costs."""
    for part in only:
        await _PARTS[part](bench, scale)


if __name__ == "__main__":
    main()
