"""`betastream serve`."""

import asyncio
import logging
import signal

import click
import uvloop

from betastream.cli.http_options import http_options
from betastream.cli.options import cluster_options
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.write.requests import patch_sending
from betastream.web.options import HttpOptions
from betastream.web.server import serving


@click.command()
@cluster_options
@http_options
def command(cluster: Cluster, topics: Topics, http: HttpOptions) -> None:
    """Serve the dashboard and the API, with no worker.

    Its viewers never slow the pipeline. It assigns units and logs events too, as a worker does.
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    patch_sending()
    uvloop.run(_serve(cluster, topics, http))


async def _serve(cluster: Cluster, topics: Topics, http: HttpOptions) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    # A wrong address should end the command now. Once it is up, a lost broker is waited for.
    async with cluster.admin():
        pass
    async with serving(cluster, topics, http, None):
        click.echo(f"Serving {topics.name} at http://{http.address}/", err=True)
        await stop.wait()
