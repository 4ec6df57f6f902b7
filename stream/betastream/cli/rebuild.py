"""`betastream rebuild`."""

import asyncio
from contextlib import suppress

import click
from aiokafka import TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from betastream.cli.options import cluster_options
from betastream.errors import BetastreamError
from betastream.kafka.admin.provision import partition_counts
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.browse import browser
from betastream.kafka.read.scan import visible_partitions
from betastream.model import stored
from betastream.worker.ingest.bookmarks import Sources

# A killed worker stays in its groups until its session times out.
_LEAVING_S = 15
_RUNNING = "workers of this --name are still running: stop them first. Nothing was changed"


@click.command()
@cluster_options
@click.option(
    "--accept-gaps", is_flag=True, help="Go ahead even though the inputs have lost their oldest records."
)
def command(cluster: Cluster, topics: Topics, accept_gaps: bool) -> None:
    """Discard the stored state, so that the next worker counts the inputs afresh.

    Stop the workers first. The inputs, snapshots, history and dead letters stay.
    """
    try:
        asyncio.run(_rebuild(cluster, topics, accept_gaps))
    except errors.KafkaError as error:
        raise BetastreamError(f"Kafka at {cluster.brokers} failed: {error}. Run this again") from error
    click.echo(f"The state of {topics.name} is discarded. Start a worker to count the inputs again.")


async def _rebuild(cluster: Cluster, topics: Topics, accept_gaps: bool) -> None:
    async with cluster.admin() as admin, cluster.consumer(group_id=topics.ingest_group) as consumer:
        if not await partition_counts(admin, [spec.name for spec in topics.public() + topics.internal()]):
            raise BetastreamError(f"there is no topic {topics.name}.* that we may see: check --name")
        await _await_departure(admin, topics.ingest_group)
        committed = await admin.list_consumer_group_offsets(topics.ingest_group)
        inputs = sorted({*committed, *await _inputs(cluster, topics)})
        if inputs:
            consumer.assign(inputs)
            starts = await consumer.beginning_offsets(inputs)
            # What was sent again is also in the topic that it came from.
            expired = sorted({p.topic for p, start in starts.items() if start} - {topics.resent})
            if expired and not accept_gaps:
                raise BetastreamError(
                    f"the oldest records of {', '.join(expired)} have expired, so a rebuild would lose their "
                    "counts for good. Nothing was changed. To go ahead all the same, add --accept-gaps"
                )
            try:
                await consumer.commit(starts)
            except errors.CommitFailedError:  # a worker has joined since we looked
                raise BetastreamError(_RUNNING) from None
        internal = [spec.name for spec in topics.internal()]
        if present := list(await partition_counts(admin, internal)):
            for topic, code in (await admin.delete_topics(present)).topic_error_codes:
                if code:
                    raise BetastreamError(
                        f"cannot delete the topic {topic}: {errors.for_code(code).__name__}"
                    )
        for _ in range(_LEAVING_S * 10):
            if not await partition_counts(admin, internal):
                return
            await asyncio.sleep(0.1)


async def _inputs(cluster: Cluster, topics: Topics) -> list[TopicPartition]:
    """Those that the workers last said they read, since the group's offsets may have expired."""
    names = [topics.assignments, topics.outcomes]
    async with browser(cluster) as reader:
        if reader.sees(topics.control):
            async for records in reader.read_all(topics.control):
                for record in (record for record in records if record.key == b"sources"):
                    with suppress(BetastreamError):  # a topic that cannot be read is one reason to rebuild
                        names = stored.decode(record.value, Sources, topics.control).topics
    visible = await visible_partitions(cluster)
    return [partition for name in names for partition in visible.get(name, ())]


async def _await_departure(admin: AIOKafkaAdminClient, group: str) -> None:
    """A worker is a member of the group even before it has committed any offset."""
    for _ in range(_LEAVING_S * 2):
        (response,) = await admin.describe_consumer_groups([group])
        if not any(described["members"] for described in response.to_object()["groups"]):
            return
        await asyncio.sleep(0.5)
    raise BetastreamError(_RUNNING)
