"""`betastream doctor`."""

import asyncio
import time
from pathlib import Path

import click
import orjson

from betastream.cli.options import cluster_options, config_option
from betastream.definitions.reader import load_definitions
from betastream.doctor.report import diagnose
from betastream.doctor.sample import take_sample
from betastream.doctor.text import render
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster


@click.command()
@cluster_options
@config_option
@click.option(
    "--records",
    type=click.IntRange(1, 2_000_000),
    default=100_000,
    help="How many of each topic's latest records to read.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
def command(cluster: Cluster, topics: Topics, config: Path | None, records: int, as_json: bool) -> None:
    """Sample your topics and report what would be counted.

    It shows what parsed, what was skipped or rejected and why, the join rate, clock skew, delays
    and a window that would hold them. It writes nothing, and needs no worker.
    """
    definitions = load_definitions(config)
    now_ms = int(time.time() * 1000)
    sample = asyncio.run(take_sample(cluster, topics, definitions, records, now_ms))
    report = diagnose(sample, definitions, now_ms)
    click.echo(orjson.dumps(report) if as_json else render(report))
