"""`betastream explain`"""

import asyncio
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from betastream.cli.file_options import file_options, names_files, replay_files
from betastream.cli.options import config_option, optional_cluster_options
from betastream.definitions.reader import load_definitions
from betastream.kafka.admin.topics import Topics

if TYPE_CHECKING:
    from betastream.kafka.connect.cluster import Cluster


@click.command()
@optional_cluster_options
@click.argument("experiment")
@click.argument("unit")
@config_option
@file_options
def command(
    experiment: str, unit: str, cluster: Cluster | None, topics: Topics, config: Path | None, **options: Any
) -> None:
    """Show the facts held for a UNIT in an EXPERIMENT, and the rule that put it where it is.

    Name files as for `replay`, or give --brokers to read the workers' stored state. Nothing is written.
    """
    from betastream.render.explanation import render

    definitions = load_definitions(config)
    if names_files(options):
        from betastream.engine import Engine

        replayed = replay_files(options, definitions, experiment)
        if not isinstance(replayed.engine, Engine):
            raise click.UsageError("A table of counts or totals has no single unit to explain.")
        click.echo(render(experiment, unit, replayed.engine.explain(experiment, unit), replayed.dated))
        sys.exit(1 if replayed.bad_rows else 0)
    if cluster is None:
        raise click.UsageError("Give --brokers, or name files: --assignments and --outcomes, or --table.")
    if any(value for option, value in options.items() if option != "encoding"):
        raise click.UsageError("With --brokers, the options for files (such as --as-of) do not apply.")

    from betastream.join.explain import explain
    from betastream.worker.changelog.recovery import read_shard_of

    shard = asyncio.run(read_shard_of(cluster, topics, definitions, unit))
    click.echo(render(experiment, unit, explain(shard, experiment, unit)))
    if config is None:
        click.echo("Note: judged under the built-in defaults. Give the workers' file as --config.", err=True)
