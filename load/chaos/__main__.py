"""The command line of the chaos run."""

import asyncio
from contextlib import ExitStack
from pathlib import Path
from random import Random

import click

from betastream.errors import BetastreamError
from betastream.kafka.local import local_kafka
from load.chaos.faults import FAULTS, schedule
from load.chaos.run import Chaos
from load.harness.bench import Script, log_folder, logs_option

_BROKER = {"log.cleaner.backoff.ms": 1_000, "log.cleaner.dedupe.buffer.size": 16 << 20}


@click.command(cls=Script)
@click.option("--seed", default=1, help="Fixes the events and the faults, though not the timing.")
@click.option("--faults", "count", type=click.IntRange(1), default=200)
@click.option("--only", type=click.Choice(list(FAULTS)), multiple=True, help="By default, every kind.")
@click.option("--nodes", type=click.Choice(["1", "3"]), default="3", help="Brokers. lose-leader needs 3.")
@click.option("--rate", type=click.IntRange(10, 5_000), default=100, help="Units a second, of 4 events each.")
@logs_option
def main(seed: int, count: int, only: tuple[str, ...], nodes: str, rate: int, logs: Path | None) -> None:
    """Break three workers and a Kafka of their own in every way that we know, and check each count."""
    names = [name for name in dict.fromkeys(only or FAULTS) if name != "lose-leader" or nodes == "3"]
    if not names:
        raise BetastreamError("lose-leader needs --nodes 3")
    with ExitStack() as stack:
        kafka = stack.enter_context(local_kafka(nodes=int(nodes), properties=_BROKER))
        chaos = Chaos(kafka, log_folder(stack, logs), seed, rate)
        try:
            asyncio.run(chaos.run(schedule(Random(seed), count, names)))
        except* BetastreamError as group:
            first: BaseException = group
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            click.echo(f"FAILED with seed {seed}: {first}", err=True)
        else:
            return
    raise SystemExit(1)


main()
