"""Starts the stages, and ends the process when any of them fails: a restart is always safe."""

import asyncio
import gc
import logging
import signal
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from aiokafka.errors import KafkaError

from betastream import limits
from betastream.definitions.model import Definitions
from betastream.definitions.watch import Watch
from betastream.errors import BetastreamError
from betastream.events.names import Names
from betastream.heap import reuse_freed_buffers
from betastream.kafka.cluster import Cluster
from betastream.kafka.probe import Unreachable
from betastream.kafka.provision import partition_counts, provision
from betastream.kafka.topics import Topics
from betastream.web.options import HttpOptions
from betastream.web.server import serving
from betastream.worker import metrics
from betastream.worker.context import Context
from betastream.worker.control import Control
from betastream.worker.deployment import open_deployment
from betastream.worker.health import STALLED_S, Health
from betastream.worker.ingest import Ingest
from betastream.worker.join import Join
from betastream.worker.memory import Memory
from betastream.worker.posterior import Posterior
from betastream.worker.warm_up import warm_up

log = logging.getLogger(__name__)

_POLL_S = 1
_GIVE_UP_S = 2 * STALLED_S
_STOP_S = 15


@dataclass(frozen=True)
class Settings:
    cluster: Cluster
    topics: Topics
    config: Path | None
    http: HttpOptions
    shards: int | None
    memory_budget_bytes: int
    accept_gaps: bool


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._watch = Watch(settings.config) if settings.config else None
        self._health = Health()
        self._tasks: set[asyncio.Task[Any]] = set()
        self._stages: list[tuple[Ingest | Join | Posterior, asyncio.Task[Any]]] = []

    async def run(self) -> None:
        """Returns after SIGTERM or SIGINT, with everything saved. An error leaves the tasks as they are."""
        settings, stop = self._settings, asyncio.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        for subject in ("ingest", "join", "posterior"):
            self._health.obstacle(subject, f"{subject} is starting")
        reuse_freed_buffers()
        self._spawn(self._start())
        try:
            await self._until(self._spawn(stop.wait()))
            log.info("stopping")
            self._health.obstacle("stop", "the worker is stopping")
            async with asyncio.timeout(_STOP_S):
                # In the order of the flow, so that each stage passes on what the one before gave it.
                for stage, task in self._stages:
                    stage.stopping = True
                    await self._until(task)
        except TimeoutError:
            cause = f"Kafka at {settings.cluster.brokers} did not answer in time"
            raise BetastreamError(f"{cause}. Nothing is lost: start the worker again") from None
        except KafkaError as error:
            raise BetastreamError(
                f"Kafka failed us: {error!r}. Nothing is lost: start the worker again"
            ) from error

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        return task

    async def _until(self, wanted: asyncio.Task[Any]) -> None:
        """Wait for one task. Any other that ends, for whatever reason, is an error."""
        while True:
            done, _ = await asyncio.wait(self._tasks, timeout=_POLL_S, return_when=asyncio.FIRST_COMPLETED)
            self._tasks -= done
            for task in done:
                if not task.cancelled():
                    task.result()
                if task is not wanted:
                    raise RuntimeError(f"{task.get_coro()} ended by itself")
            if done:
                return

    async def _start(self) -> None:
        settings, health = self._settings, self._health
        cluster, topics = settings.cluster, settings.topics
        definitions = self._watch.first if self._watch else Definitions()
        metrics.DEFINITIONS_VALID.set(1)
        await self._check_sources(definitions)
        partitions, record_bytes = await provision(cluster, topics, settings.shards)
        async with serving(cluster, topics, settings.http, health), AsyncExitStack() as clients:
            warming = asyncio.ensure_future(asyncio.to_thread(warm_up))
            producer = await clients.enter_async_context(
                cluster.producer(max_request_size=limits.SNAPSHOT_BYTES, max_batch_size=900_000)
            )
            reader = await clients.enter_async_context(
                cluster.consumer(isolation_level="read_uncommitted", request_timeout_ms=10_000)
            )
            names = Names(definitions)
            control = Control(topics.control, producer, names)
            self._spawn(control.follow(cluster))
            manifest = await open_deployment(topics, partitions, control, reader, producer)
            await warming
            context = Context(
                cluster,
                topics,
                definitions,
                names,
                manifest,
                control,
                health,
                producer,
                reader,
                record_bytes,
                settings.accept_gaps,
            )
            ingest = Ingest(context)
            stages = (ingest, Join(context, Memory(settings.memory_budget_bytes)), Posterior(context))
            for stage in ("the clock", "control", "ingest", "the join", "the posterior"):
                health.progress(stage)
            self._stages = [(stage, self._spawn(stage.run())) for stage in stages]
            self._spawn(ingest.ticks.run())
            self._spawn(self._check_control(context))
            # What start-up made lives for ever, and what events make is freed by reference counts.
            gc.freeze()
            gc.set_threshold(200_000, 20, 20)
            log.info("counting as %s; the dashboard is at http://%s", topics.name, settings.http.address)
            await self._keep_watch(context)

    async def _check_control(self, context: Context) -> None:
        """A worker that did not hear requests to resend would hold up every snapshot."""
        while True:
            await asyncio.sleep(STALLED_S / 9)
            with suppress(KafkaError):
                await context.control.read_to_end(context.reader)
                self._health.progress("control")

    async def _keep_watch(self, context: Context) -> None:
        while True:
            await asyncio.sleep(_POLL_S)
            if stalled := self._health.stalled(_GIVE_UP_S):
                raise BetastreamError(f"{'; '.join(stalled)}. Is Kafka reachable? A restart loses nothing")
            try:
                if self._watch and (edited := self._watch.poll()):
                    if edited.sources != context.definitions.sources:
                        await self._check_sources(edited)
                    context.definitions = context.names.definitions = edited
                    metrics.DEFINITIONS_VALID.set(1)
                    log.info("counting under the edited definitions")
            except Unreachable:
                raise  # the edit is not at fault, and a restart will take it up
            except BetastreamError as error:
                metrics.DEFINITIONS_VALID.set(0)
                log.error("the edit is refused, and the last good definitions stay: %s", error)

    async def _check_sources(self, definitions: Definitions) -> None:
        topics = self._settings.topics
        ours = {spec.name for spec in (*topics.public(), *topics.internal())}
        sources = {source.topic for source in definitions.sources} - {topics.assignments, topics.outcomes}
        if own := sources & ours:
            raise BetastreamError(f"a source reads the topic {min(own)}, which the worker itself writes")
        if sources:
            async with self._settings.cluster.admin() as admin:
                if absent := sources - (await partition_counts(admin, sources)).keys():
                    raise BetastreamError(
                        f"a source's topic {min(absent)} does not exist, or we may not read it"
                    )
