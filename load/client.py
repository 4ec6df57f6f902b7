"""Times `Allocator.assign` against real Kafka, and checks that every assignment arrived.

    python -m load.client [--calls N] [--brokers HOST:PORT]

The target is 5 µs a call with three arms.
"""

import asyncio
import statistics
import time
import uuid
from contextlib import ExitStack

import click
from aiokafka import TopicPartition

from betastream import Allocator
from betastream.kafka.admin.provision import provision
from betastream.kafka.admin.topics import INPUT_PARTITIONS, Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.local import local_kafka

TARGET_US = 5
ROUNDS = 5


def time_round(allocator, units):
    """Microseconds a call: as the caller sees it, and in CPU of all threads until it is delivered."""
    wall, cpu = time.perf_counter(), time.process_time()
    for unit in units:
        allocator.assign("checkout", unit)
    wall = time.perf_counter() - wall
    allocator.flush(timeout_s=120)
    return wall / len(units) * 1e6, (time.process_time() - cpu) / len(units) * 1e6


async def count_records(cluster, topic):
    async with cluster.consumer() as consumer:
        ends = await consumer.end_offsets([TopicPartition(topic, each) for each in range(INPUT_PARTITIONS)])
    return sum(ends.values())


@click.command()
@click.option("--calls", default=200_000, help="Calls in each round.")
@click.option("--brokers", help="Use this Kafka instead of starting one.")
def main(calls, brokers):
    # New in every round, since a returning unit costs less.
    batches = [[str(uuid.UUID(int=n * ROUNDS + turn)) for n in range(calls)] for turn in range(ROUNDS)]
    medians = {}
    with ExitStack() as stack:
        cluster = Cluster(brokers or stack.enter_context(local_kafka()).brokers)
        print(f"Median of {ROUNDS} rounds of {calls:,} calls, in µs a call")
        print("arms  in the request  all CPU, delivery included")
        for arms in (2, 3, 10, 20, 50):
            topics = Topics(f"load-client-{uuid.uuid4().hex[:8]}")
            asyncio.run(provision(cluster, topics, 1))
            fallback = {"checkout": {f"arm-{arm}": 1 for arm in range(arms)}}
            with Allocator(cluster.brokers, name=topics.name, fallback=fallback, buffer=calls) as allocator:
                rounds = [time_round(allocator, units) for units in batches]
            arrived = asyncio.run(count_records(cluster, topics.assignments))
            if arrived != ROUNDS * calls:
                raise click.ClickException(f"{arrived:,} of {ROUNDS * calls:,} assignments arrived")
            medians[arms], cpu = map(statistics.median, zip(*rounds, strict=True))
            print(f"{arms:4}  {medians[arms]:14.2f}  {cpu:26.2f}")
    if medians[3] > TARGET_US:
        raise click.ClickException(f"three arms missed the target of {TARGET_US} µs")


if __name__ == "__main__":
    main()
