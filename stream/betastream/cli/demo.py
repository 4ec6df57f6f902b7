"""`betastream demo`"""

import logging
import os
import re
import sys
import threading
import webbrowser
from contextlib import ExitStack, suppress
from random import Random

import click
from click.core import ParameterSource
from rich.console import Console
from rich.live import Live

from betastream.cli.options import optional_cluster_options
from betastream.client.allocator import Allocator
from betastream.demo import screen, stages
from betastream.demo.shop import EXPERIMENT, Shop
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.local.java import KafkaUnavailable
from betastream.runtime.processes import interrupt_on_termination

log = logging.getLogger(__name__)


@click.command("demo")
@optional_cluster_options
@click.option("--seconds", type=click.IntRange(min=1), help="Stop after this much traffic, not at Ctrl-C.")
@click.option("--browser/--no-browser", default=True, help="Open the dashboard.")
def command(cluster: Cluster | None, topics: Topics, seconds: int | None, browser: bool) -> None:
    """Watch a simulated experiment find its best arm, on a Kafka and a worker of its own.

    With --brokers it only sends traffic, to workers that run the demo's definitions under the --name
    `demo` or `demo-...`.
    """
    interrupt_on_termination()
    with suppress(KeyboardInterrupt):
        if cluster and re.fullmatch(r"demo(-.*)?", topics.name):
            _send_traffic(cluster, topics, seconds)
        # BETASTREAM_BROKERS alone is meant for the other commands.
        elif click.get_current_context().get_parameter_source("brokers") is ParameterSource.COMMANDLINE:
            raise BetastreamError(
                f"the demo's events are made up, so it will not write to {topics.name!r}: "
                "run the workers and the demo with --name demo"
            )
        else:
            _show(seconds, browser)


def _show(seconds: int | None, browser: bool) -> None:
    console = Console(highlight=False, markup=False)
    with ExitStack() as stack:
        try:
            stage = stack.enter_context(stages.on_kafka(click.echo))
        except KafkaUnavailable as error:
            click.echo(f"{error}: running the same cores in this process, with no dashboard.")
            stage = stack.enter_context(stages.in_process())
        if stage.url:
            dashboard = f"{stage.url}/#experiment={EXPERIMENT}"
            click.echo(f"Dashboard: {dashboard}")
            click.echo(screen.invitation(stage.url))
            if browser:
                _open(dashboard)
        click.echo("A shop tries three checkout pages. Ctrl-C stops it.")
        click.echo(f"Their true rates, which betastream must find: {screen.truth()}.")
        shop = Shop(stage.allocator, Random())
        show = stack.enter_context(Live(console=console)).update if console.is_interactive else console.print
        for elapsed_s in shop.trade(seconds, report_every_s=0.5 if console.is_interactive else 2):
            show(screen.draw(stage.snapshot(), elapsed_s))


def _open(url: str) -> None:
    # With no desktop, Python would start a text browser on top of the demo.
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()


def _send_traffic(cluster: Cluster, topics: Topics, seconds: int | None) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    with Allocator(cluster, name=topics.name) as allocator:
        while not allocator.wait_for(EXPERIMENT):
            log.info("waiting for a worker to publish the experiment %s on %s", EXPERIMENT, topics.snapshots)
        log.info("sending traffic with the true rates %s", screen.truth())
        shop = Shop(allocator, Random())
        for _ in shop.trade(seconds, report_every_s=5):
            weights = ", ".join(
                f"{arm} {weight:.0%}" for arm, weight in allocator.weights(EXPERIMENT).items()
            )
            log.info("%d visitors; traffic: %s", shop.visitors, weights)
