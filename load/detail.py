"""How far the detail trails the counts, and what a very wide experiment costs its neighbours."""

import asyncio
import time

import click
import numpy as np
import orjson

from betastream.kafka.admin.topics import Topics
from betastream.model import limits
from load.harness import admin
from load.harness.bench import Bench, benchmark
from load.harness.processes import peak_bytes, ready
from load.harness.progress import Snapshot, following

_BATCH = 5_000


@benchmark
@click.option("--units", type=click.IntRange(_BATCH), default=6_000_000, help="Of the large experiment.")
@click.option("--wide-units", type=click.IntRange(_BATCH), default=600_000)
@click.option(
    "--seconds", type=click.IntRange(1), default=15, help="Of live traffic, once those are counted."
)
async def main(bench: Bench, units: int, wide_units: int, seconds: int) -> None:
    """Fill one experiment, then keep it and a small neighbour busy, under a budget of 1 GiB."""
    for title, size, shape in (
        ("large", units, (3, 1, 5)),
        ("wide", wide_units, (limits.ARMS, limits.METRICS, limits.GROUPS)),
    ):
        async with bench.fresh_topics() as topics:
            await admin.create(bench.cluster, [topics.assignments, topics.outcomes], 1, {})
            print(
                f"{title}, {size:,} units: {await _measure(bench, topics, size, shape, seconds)}", flush=True
            )


async def _measure(bench: Bench, topics: Topics, size: int, shape: tuple[int, int, int], seconds: int) -> str:
    random, sent_s, seen = np.random.default_rng(bench.seed), [], {"large": 0, "small": 0}
    waits_s, trails_s, counted_s = [], [], []

    def listen(snapshot: Snapshot) -> None:
        name, now_s, count = (
            snapshot["experiment"],
            time.time(),
            sum(arm["assigned"] for arm in snapshot["arms"]),
        )
        if name == "small":
            waits_s.extend(now_s - at_s for at_s in sent_s[seen[name] : count])
        elif sent_s:
            counted_s.append((now_s, count))
            assessed = snapshot["checks"]["conflicts"]["evidence"]["units"]
            trails_s.append(now_s - next((at_s for at_s, units in counted_s if units > assessed), now_s))
        seen[name] = count

    async with bench.cluster.producer(linger_ms=5, max_batch_size=900_000) as producer:

        async def send(experiment: str, first: int, count: int, time_ms: int) -> None:
            arms, metrics, groups = (random.integers(each, size=count).tolist() for each in shape)
            events = [
                {
                    "experiment": experiment,
                    "unit": f"u{first + n}",
                    "timestamp": time_ms,
                    "success": n % 5 == 0,
                }
                | (
                    {"arm": arms[n], "group": groups[n], "metric": f"m{metrics[n]}" if metrics[n] else None}
                    if experiment == "large"
                    else {"arm": "a"}
                )
                for n in range(count)
            ]
            for topic in (topics.assignments, topics.outcomes):
                batch = producer.create_batch()
                for value in map(orjson.dumps, events):
                    batch.append(key=None, value=value, timestamp=None)
                await (await producer.send_batch(batch, topic, partition=0))

        for first in range(0, size, _BATCH):
            await send("large", first, _BATCH, int(time.time() * 1000) - (size - first))
        size = first + _BATCH
        with bench.worker(topics.name, arguments=["--memory-budget", "1GiB"]) as worker:
            await ready(worker)
            async with following(bench.cluster, topics.snapshots, ()) as progress:
                progress.listeners.append(listen)
                await asyncio.to_thread(worker.wait_until, lambda: seen["large"] == size)
                for turn in range(10 * seconds):
                    await send("large", size + 50 * turn, 50, int(time.time() * 1000))
                    sent_s.append(time.time())
                    await send("small", turn, 1, int(time.time() * 1000))
                    await asyncio.sleep(0.1)
                await asyncio.to_thread(
                    worker.wait_until,
                    lambda: seen == {"large": size + 50 * len(sent_s), "small": len(sent_s)},
                )
            middle, worst = np.percentile(waits_s, [50, 99]) * 1000
            memory = f"{peak_bytes(worker) / 2**30:.2f} GiB"
    waits = f"the neighbour waits p50 {middle:.0f} ms, p99 {worst:.0f} ms"
    return f"the detail trails by at most {max(trails_s):.1f} s; {waits}; {memory}"


if __name__ == "__main__":
    main()
