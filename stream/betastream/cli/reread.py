"""`betastream reread`."""

import asyncio
from contextlib import suppress

import click
from aiokafka.errors import KafkaError

from betastream.cli.options import cluster_options
from betastream.definitions.settings import duration_ms
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.scan import visible_partitions
from betastream.model.instants import iso
from betastream.model.times import NOT_A_TIME, read_time
from betastream.worker.cluster.control import post
from betastream.worker.ingest.bookmarks import Reread
from betastream.worker.pacing import now_ms


def _time_ms(context: click.Context, option: click.Parameter, text: str) -> int:
    with suppress(ValueError):
        return max(now_ms() - duration_ms(text), 0)
    time_ms = read_time(text)
    if time_ms == NOT_A_TIME or not text.strip():
        raise click.BadParameter(f"expected a time such as 2026-01-05T10:00:00Z, or 2h for ago; got {text!r}")
    if time_ms > now_ms():
        raise click.BadParameter(f"{text} has not come yet. A time with no zone is in UTC")
    return max(int(time_ms), 0)


@click.command()
@cluster_options
@click.option(
    "--since",
    required=True,
    metavar="TIME",
    callback=_time_ms,
    help="A time as events give it, or how long ago, such as 2h. It is compared with the records' own times.",
)
def command(cluster: Cluster, topics: Topics, since: int) -> None:
    """Have the workers read the inputs again, under their present sources.

    What is already counted is not counted twice. If an input no longer reaches back that far, snapshots
    say that they are incomplete.
    """
    try:
        asyncio.run(_ask(cluster, topics, since))
    except KafkaError as error:
        raise BetastreamError(f"Kafka at {cluster.brokers} failed: {error}. Run this again") from error
    click.echo(f"The workers of {topics.name} will read the inputs again from {iso(since)}.")


async def _ask(cluster: Cluster, topics: Topics, since_ms: int) -> None:
    if topics.control not in await visible_partitions(cluster):
        raise BetastreamError(f"there is no topic {topics.control} that we may see: check --name")
    async with cluster.producer() as producer:
        await (await post(producer, topics.control, Reread(since_ms, now_ms())))
