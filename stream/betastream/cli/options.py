"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from betastream.kafka.cluster import Cluster
from betastream.kafka.topics import Topics

config_option = click.option(
    "--config", type=click.Path(dir_okay=False, path_type=Path), help="The definitions file."
)


def cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that locate a deployment, and pass the command `cluster` and `topics`."""

    @click.option("--brokers", required=True, metavar="HOST:PORT", help="Kafka brokers, comma-separated.")
    @click.option("--name", default="betastream", help="The prefix of our topics and consumer groups.")
    @functools.wraps(command)
    def located(brokers: str, name: str, **options: Any) -> None:
        command(cluster=Cluster(brokers), topics=Topics(name), **options)

    return located
