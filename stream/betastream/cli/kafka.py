"""`betastream kafka`"""

import time
from contextlib import suppress
from pathlib import Path

import click

from betastream.kafka.local import local_kafka
from betastream.kafka.local.java import KAFKA_VERSION
from betastream.runtime.processes import interrupt_on_termination


@click.command("kafka")
@click.option("--port", type=click.IntRange(1, 65_535), default=9092, help="The port to listen on.")
@click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder that keeps the topics from one run to the next. Without it they are discarded.",
)
def command(port: int, data: Path | None) -> None:
    """Run a local Apache Kafka on loopback until Ctrl-C. It needs Java 25 or later."""
    interrupt_on_termination()
    with suppress(KeyboardInterrupt), local_kafka(port, data) as kafka:
        kept = f"Its data is kept in {data}" if data else "Its data is discarded when it stops"
        click.echo(f"Apache Kafka {KAFKA_VERSION} is ready on {kafka.brokers}. {kept}. Ctrl-C stops it.")
        while True:
            time.sleep(0.5)
            kafka.check()
