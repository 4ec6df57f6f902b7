"""What every benchmark starts from: a broker, a core for the engine, and a folder for logs."""

import asyncio
import functools
import logging
import secrets
import tempfile
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
from aiokafka.errors import KafkaError

from betastream.demo.worker import LocalWorker
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.local import local_kafka
from betastream.runtime.processes import interrupt_on_termination
from load.harness import admin
from load.harness.fill import Inputs
from load.harness.processes import Team, pinned_worker, reserve_core


@dataclass(frozen=True)
class Bench:
    cluster: Cluster
    core: int
    folder: Path
    seed: int
    keep: bool

    def on(self, core: int) -> Bench:
        return replace(self, core=core)

    def worker(
        self, name: str, definitions: str = "", arguments: Sequence[str] = ()
    ) -> AbstractContextManager[LocalWorker]:
        return pinned_worker(self.cluster.brokers, name, definitions, self.folder, self.core, arguments)

    @asynccontextmanager
    async def team(self, name: str, definitions: str, count: int) -> AsyncIterator[Team]:
        """Workers that share the engine's core, once each has its part of the shards."""
        with ExitStack() as stack:
            team = Team(stack.enter_context(self.worker(name, definitions)) for _ in range(count))
            await team.balanced()
            yield team

    @asynccontextmanager
    async def fresh_topics(self) -> AsyncIterator[Topics]:
        """A name that has no topics yet."""
        topics = Topics(f"load-{secrets.token_hex(4)}")
        try:
            yield topics
        finally:
            await admin.delete(self.cluster, topics.name)

    @asynccontextmanager
    async def inputs(self, shape: str, units: int | None, fill: bool = True) -> AsyncIterator[Inputs]:
        """A workload's topics. They are left empty for a workload that is fed live."""
        inputs = Inputs.of(self.cluster, shape, units, self.seed)
        fill = fill and not inputs.workload.shape.live_rate
        try:
            await (inputs.fill() if fill else inputs.create())
            await inputs.forget_progress()
            yield inputs
        finally:
            await admin.delete(self.cluster, inputs.topics.name, inputs.names if self.keep and fill else [])


class Script(click.Command):
    """Reports a failure in one line, and unwinds on SIGTERM as on Ctrl-C."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.context_settings.update(show_default=True, help_option_names=["-h", "--help"])

    def invoke(self, ctx: click.Context) -> Any:
        interrupt_on_termination()
        # Its clients retry by themselves, and log each try.
        logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
        try:
            return super().invoke(ctx)
        except (BetastreamError, KafkaError) as error:
            raise click.ClickException(str(error)) from error


def log_folder(stack: ExitStack, logs: Path | None) -> Path:
    folder = logs or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="betastream-load-")))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


logs_option = click.option(
    "--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep the logs in this folder."
)


def benchmark(measure: Callable[..., Coroutine[Any, Any, None]]) -> click.Command:
    """Make a command of a coroutine that takes a Bench and its own click options."""

    @click.command(cls=Script)
    @click.option("--brokers", metavar="HOST:PORT", help="A Kafka for load runs. By default one is started.")
    @click.option("--keep", is_flag=True, help="Leave filled topics on --brokers, for the next run to reuse.")
    @click.option("--seed", default=1)
    @logs_option
    @functools.wraps(measure)
    def command(brokers: str | None, keep: bool, seed: int, logs: Path | None, **options: Any) -> None:
        with ExitStack() as stack:
            core = reserve_core()
            cluster = Cluster(brokers or stack.enter_context(local_kafka()).brokers)
            asyncio.run(measure(Bench(cluster, core, log_folder(stack, logs), seed, keep), **options))

    return command
