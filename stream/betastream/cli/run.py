"""`betastream run`."""

import gc
import os
import re
import resource
import sys
import traceback
from dataclasses import replace
from pathlib import Path

import click
import uvloop

from betastream.cli.http_options import http_options, split_address
from betastream.cli.options import cluster_options, config_option
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import DEFAULT_SHARDS, MOST_SHARDS, Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.web.options import HttpOptions, spell


def _size_bytes(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?(?:([kmgt])(i?))?b?", text.strip().lower())
    if match is None:
        raise click.BadParameter(f"expected a size such as 512MiB or 4GiB, got {text!r}")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " "))


@click.command()
@cluster_options
@config_option
@http_options
@click.option(
    "--http-advertise",
    metavar="HOST:PORT",
    help="Where other servers reach this worker.  [default: --http, or our address on Kafka's network]",
)
@click.option(
    "--shards",
    type=click.IntRange(1, MOST_SHARDS),
    help=f"The most workers that can share the state. Fixed at the first start.  [default: {DEFAULT_SHARDS}]",
)
@click.option(
    "--memory-budget",
    metavar="SIZE",
    callback=_size_bytes,
    help="Near this, units go to disk.  [default: the cgroup's limit]",
)
@click.option(
    "--data",
    metavar="DIR",
    type=click.Path(file_okay=False, writable=True, path_type=Path),
    help="Where those units are kept. Deleting it loses nothing.  [default: ~/.cache/betastream/units]",
)
@click.option("--accept-gaps", is_flag=True, help="Go on past records that expired unread. Use it once.")
def command(
    cluster: Cluster,
    topics: Topics,
    config: Path | None,
    http: HttpOptions,
    http_advertise: str | None,
    shards: int | None,
    memory_budget: int | None,
    data: Path | None,
    accept_gaps: bool,
) -> None:
    """Run a worker. Start more copies to scale."""
    # What the imports make lives as long as we do, and what events make is freed by reference counts.
    gc.set_threshold(200_000, 20, 20)
    from betastream.worker.join.folder import default_data
    from betastream.worker.join.memory import default_budget
    from betastream.worker.logs import start_logging
    from betastream.worker.main import Worker
    from betastream.worker.session import Settings

    if http_advertise:
        http = replace(http, advertised=spell(*split_address("--http-advertise", http_advertise)))
    start_logging()
    # Each shard keeps its files open, and the usual limit is 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 10_240)), hard))
    budget, data = memory_budget or default_budget(), data or default_data()
    worker = Worker(Settings(cluster, topics, config, http, shards, budget, data, accept_gaps))
    status = 1
    try:
        uvloop.new_event_loop().run_until_complete(worker.run())
        status = 0
    except BetastreamError as error:
        click.ClickException(str(error)).show()
    except BaseException:
        traceback.print_exc()
    # Not a normal exit, which would wait on Faust's thread and on clients that cannot reach their broker.
    sys.stderr.flush()
    os._exit(status)
