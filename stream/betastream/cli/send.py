"""`betastream send`"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress

from betastream.cli.file_options import as_of_ms, files_of, names_files, reading_options, say
from betastream.cli.options import cluster_options, config_option
from betastream.definitions.mapping import Kind
from betastream.definitions.model import Definitions
from betastream.definitions.reader import load_definitions
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.render.terminal import printable
from betastream.replay.dating import Dating
from betastream.replay.reading import Files, Reading
from betastream.replay.row_report import counted
from betastream.send.backfill import Spool, gather
from betastream.send.delivery import deliver, require_topics
from betastream.send.preview import preview


@click.command()
@cluster_options
@config_option
@reading_options
@click.option("--yes", is_flag=True, help="Send without asking.")
def command(cluster: Cluster, topics: Topics, config: Path | None, yes: bool, **options: Any) -> None:
    """Write the events in some files to a running deployment.

    It reads what `replay` reads, shows what it will send, and asks. Bad rows are named and left out, and
    the exit status is then 1.
    """
    if not names_files(options):
        raise click.UsageError("Name the files: --assignments and --outcomes, or --table, or --events.")
    definitions = load_definitions(config)
    files = files_of(options, definitions)
    topic_of: dict[Kind, str] = {"assignment": topics.assignments, "outcome": topics.outcomes}
    _check(files, definitions, list(topic_of.values()), yes)
    now_ms = time.time_ns() // 1_000_000
    until_ms = as_of_ms(options, now_ms)
    dating = Dating(until_ms, timeless_ms=min(until_ms, now_ms))
    reading = Reading(files, definitions, dating, now_ms, say)
    asyncio.run(require_topics(cluster, list(topic_of.values())))
    with tempfile.TemporaryFile() as assignments, tempfile.TemporaryFile() as outcomes:
        spools: dict[Kind, Spool] = {"assignment": Spool(assignments), "outcome": Spool(outcomes)}
        gather(reading.batches(with_originals=True), spools)
        timeless = "no row has a time, so all are given one (--time-column names a column of times)"
        for line in reading.summary([timeless] * dating.timeless):
            say(line)
        for kind, spool in spools.items():
            click.echo("\n".join(map(printable, preview(kind, topic_of[kind], spool))))
        if total := sum(spool.events for spool in spools.values()):
            if not yes:
                click.confirm(f"Send them to {cluster.brokers}? They cannot be taken back.", abort=True)
            _send(cluster, {topic_of[kind]: spool for kind, spool in spools.items()}, total)
    click.echo(f"Sent {counted(total, 'event')}.")
    sys.exit(1 if reading.bad_rows else 0)


def _check(files: Files, definitions: Definitions, topics: list[str], yes: bool) -> None:
    if files.layout.is_counted:
        raise click.UsageError("Workers count units by their ids, so a table of totals cannot be sent.")
    if not yes and any(str(path) == "-" for _, path in (*files.tables, *files.dumps)):
        raise click.UsageError("Standard input holds the events, so it cannot also answer: give --yes.")
    if mapped := [source.topic for source in definitions.sources if source.topic in topics]:
        raise click.UsageError(f"A source replaces our format on {mapped[0]}, so workers would not read it.")


def _send(cluster: Cluster, spools: dict[str, Spool], total: int) -> None:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Sending", total=total)
        asyncio.run(deliver(cluster, spools, lambda events: progress.advance(task, events)))
