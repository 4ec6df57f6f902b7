"""The load generator: live traffic under a fresh name, on a local Kafka or on your own cluster."""

import asyncio
import os
import secrets
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from betastream.cli.options import duration, optional_cluster_options
from betastream.demo.worker import LocalWorker
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.connect.security import SECRETS, SETTINGS, variable
from betastream.kafka.local import local_kafka
from betastream.model import limits
from load.harness import admin
from load.harness.bench import Script, log_folder, logs_option
from load.harness.drive import drive
from load.harness.processes import Team
from load.harness.traffic import Mix, Traffic

_SHARE = click.FloatRange(0, 1)
# An outcome that is not due yet takes about 250 bytes here.
_MOST_WAITING = 20_000_000


@click.command(cls=Script)
@optional_cluster_options
@click.option("--rate", type=click.IntRange(1), default=10_000, help="Records a second, of all kinds.")
@click.option("--duration", "duration_ms", default="30s", type=duration, help="How long units arrive.")
@click.option("--experiments", type=click.IntRange(1, limits.EXPERIMENTS), default=Mix.experiments)
@click.option("--arms", type=click.IntRange(2, limits.ARMS), default=Mix.arms, help="In each experiment.")
@click.option("--delay", "delay_ms", default="1s", type=duration, help="The mean wait for an outcome.")
@click.option("--window", "window_ms", default="10s", type=duration, help="The metric's window.")
@click.option("--repeated", type=_SHARE, default=Mix.repeated, help="The share of events sent twice.")
@click.option("--late", type=_SHARE, default=Mix.late, help="The share of units that report too late.")
@click.option("--missing", type=_SHARE, default=Mix.missing, help="The share of units that never report.")
@click.option("--malformed", type=_SHARE, default=Mix.malformed, help="Broken records for each event.")
@click.option("--partitions", type=click.IntRange(1, 1_000), default=4, help="Of each input topic.")
@click.option("--workers", type=click.IntRange(0, 64), default=1, help="To start here; 0 to start your own.")
@click.option("--keep", is_flag=True, help="Leave the topics behind.")
@click.option("--seed", default=1)
@logs_option
def main(
    cluster: Cluster | None,
    topics: Topics,
    rate: int,
    duration_ms: int,
    partitions: int,
    workers: int,
    keep: bool,
    seed: int,
    logs: Path | None,
    **mixed: Any,
) -> None:
    """Send made-up traffic, and report the rate, lag and latency, and whether the counts are right.

    It writes only to topics that it creates, under --name with a random ending. Without --brokers it
    starts a Kafka of its own.
    """
    mix = Mix(**mixed)
    _check(mix, rate, duration_ms)
    fresh = Topics(f"{topics.name}-load-{secrets.token_hex(4)}")
    with ExitStack() as stack:
        folder = log_folder(stack, logs)
        cluster = cluster or Cluster(stack.enter_context(local_kafka()).brokers)
        asyncio.run(_create(cluster, fresh, partitions))
        if not keep:
            stack.callback(lambda: asyncio.run(admin.delete(cluster, fresh.name)))
        config = folder / "betastream.toml"
        config.write_text(mix.definitions())
        print(f"Working under the name {fresh.name} on {cluster.brokers}", flush=True)
        if not workers:
            print(f"Start your workers with --name {fresh.name} and this --config, which is also at {config}")
            print(f"\n{mix.definitions()}", flush=True)
        team = Team()
        for number in range(workers):
            log = folder / f"worker-{number}.log"
            team.append(LocalWorker(cluster.brokers, fresh.name, config, log, env=_security_variables()))
            stack.callback(team[-1].stop)
        for worker in team:
            worker.wait_until(worker.is_ready)
        report = asyncio.run(drive(cluster, fresh, Traffic(mix, seed), rate, duration_ms / 1000, team.check))
        print(report, flush=True)
    raise SystemExit(1 if report.fault else 0)


def _check(mix: Mix, rate: int, duration_ms: int) -> None:
    if mix.late + mix.missing > 1:
        raise BetastreamError("--late and --missing are shares of the same units, and add up to more than 1")
    if not duration_ms or not mix.window_ms:
        raise BetastreamError("--duration and --window must be more than zero")
    wait_ms = min(duration_ms, min(mix.delay_ms, mix.window_ms) + mix.late * mix.window_ms)
    if rate * wait_ms / 1000 > _MOST_WAITING:
        raise BetastreamError(f"over {_MOST_WAITING:,} outcomes could wait at once: lower --rate or --delay")


async def _create(cluster: Cluster, topics: Topics, partitions: int) -> None:
    if await admin.topics_under(cluster, topics.name):
        raise BetastreamError(f"there are topics under {topics.name} already: run this again")
    await admin.create(cluster, [topics.assignments, topics.outcomes], partitions, {})


def _security_variables() -> dict[str, str]:
    """The security settings that this command was given, for the workers that it starts."""
    given = click.get_current_context().params
    variables = {variable(secret): os.environ.get(variable(secret)) for secret in SECRETS}
    for setting in *SETTINGS, *(f"{secret}.file" for secret in SECRETS), "command.config":
        variables[variable(setting)] = given[setting.replace(".", "_")] or os.environ.get(variable(setting))
    return {name: str(value) for name, value in variables.items() if value}


if __name__ == "__main__":
    main()
