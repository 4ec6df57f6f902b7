"""One life of the stages and their clients. To begin another is always safe, as a restart is."""

import asyncio
import gc
import logging
from collections.abc import Coroutine
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aiokafka.errors import KafkaError

from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.join.disk.run import Unwritable
from betastream.kafka.admin.provision import Provisioned
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.write.batches import expect_large_values
from betastream.model import limits
from betastream.web.options import HttpOptions
from betastream.worker.cluster.control import Control
from betastream.worker.cluster.deployment import open_deployment
from betastream.worker.cluster.outages import Interrupted
from betastream.worker.context import Context
from betastream.worker.health import Health
from betastream.worker.ingest.stage import Ingest
from betastream.worker.join.holder import Holder
from betastream.worker.join.memory import Memory
from betastream.worker.join.stage import Join
from betastream.worker.pacing import Pacing, Workload
from betastream.worker.posterior.stage import Posterior
from betastream.worker.warm_up import warm_up

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    cluster: Cluster
    topics: Topics
    config: Path | None
    http: HttpOptions
    shards: int | None
    memory_budget_bytes: int
    data: Path
    accept_gaps: bool
    pacing: Pacing = field(default_factory=Pacing)


class Session:
    def __init__(self, settings: Settings, health: Health, definitions: Definitions, holder: Holder) -> None:
        self._settings, self._health, self._names = settings, health, Names(definitions)
        self._holder = holder
        self._tasks: set[asyncio.Task[Any]] = set()
        self._stages: list[tuple[Ingest | Join | Posterior, asyncio.Task[Any]]] = []

    def define(self, definitions: Definitions) -> None:
        self._names.definitions = definitions
        # A new snapshot needs a new version, which in a quiet deployment only the clock gives.
        for stage, _ in self._stages:
            if isinstance(stage, Ingest):
                stage.ticks.sound_now()

    async def run(self, provisioned: Provisioned) -> None:
        """Ends only with an error, or by being cancelled. Either way the stages are left as they are."""
        starting = {subject: f"{subject} is starting" for subject in ("ingest", "join", "posterior")}
        self._health.expect((), starting)
        self._spawn(self._start(provisioned))
        await self._until(None)

    async def stop(self) -> None:
        """In the order of the flow, so that each stage passes on what the one before gave it."""
        for stage, task in self._stages:
            stage.stop()
            try:
                await self._until(task)
            except asyncio.CancelledError:
                log.error("a stage has not stopped in time:\n%s", asyncio.format_call_graph(task))
                raise

    async def abandon(self) -> None:
        """Drop what the stages were doing. Their clients may not close until Kafka answers."""
        self._health.expect(["closing the connections"], {"session": "the stages are starting again"})
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        return task

    async def _until(self, wanted: asyncio.Task[Any] | None) -> None:
        """Wait for one task. Any other that ends, for whatever reason, is an error."""
        while True:
            done, _ = await asyncio.wait(
                self._tasks, timeout=self._settings.pacing.chores_s, return_when=asyncio.FIRST_COMPLETED
            )
            self._tasks -= done
            for task in done:
                if not task.cancelled():
                    task.result()
                if task is not wanted:
                    # aiokafka cancels whoever waits on a connection that it closes.
                    raise Interrupted("a connection was closed")
            if done:
                return
            if self._health.stuck_since_outage:
                raise Interrupted("a stage has been stuck since the outage")

    async def _start(self, provisioned: Provisioned) -> None:
        settings, health, names = self._settings, self._health, self._names
        cluster, topics = settings.cluster, settings.topics
        async with AsyncExitStack() as clients:
            warming = asyncio.ensure_future(self._warm_up())
            clients.callback(warming.cancel)
            producer = await clients.enter_async_context(
                cluster.producer(max_request_size=limits.SNAPSHOT_BYTES, max_batch_size=900_000)
            )
            expect_large_values(producer)
            reader = await clients.enter_async_context(
                cluster.consumer(isolation_level="read_uncommitted", request_timeout_ms=10_000)
            )
            await warming
            health.progress("control")
            control = Control(topics.control, producer, names)
            self._spawn(control.follow(cluster))
            manifest = await open_deployment(topics, provisioned.partitions, control, reader, producer)

            def workload() -> Workload:
                return Workload(
                    settings.pacing.is_behind(ingest.backlog + join.backlog), join.owns_every_shard
                )

            context = Context(
                cluster=cluster,
                topics=topics,
                names=names,
                manifest=manifest,
                control=control,
                health=health,
                producer=producer,
                reader=reader,
                record_bytes=provisioned.record_bytes,
                accept_gaps=settings.accept_gaps,
                pacing=settings.pacing,
                workload=workload,
            )
            ingest, join = Ingest(context), Join(context, Memory(settings.memory_budget_bytes), settings.data)
            self._holder.attach(join, context)
            stages = (ingest, join, Posterior(context))
            for stage in ("the clock", "control", "ingest", "the join", "the posterior"):
                health.progress(stage)
            self._stages = [(stage, self._spawn(stage.run())) for stage in stages]
            self._spawn(ingest.ticks.run())
            gc.freeze()  # what start-up made need not be looked through again
            log.info("counting as %s; the dashboard is at http://%s", topics.name, settings.http.address)
            await self._check_control(context)

    async def _warm_up(self) -> None:
        """It writes a temporary file, and any kernels that it has to compile."""
        while True:
            try:
                await asyncio.to_thread(warm_up)
            except (Unwritable, OSError) as error:
                reason = f"{error}. The worker starts once there is room in TMPDIR and for compiled code"
                self._health.obstacle("disk", reason, alarming=True)
                await asyncio.sleep(self._settings.pacing.disk_again_s)
            else:
                return self._health.obstacle("disk", None)

    async def _check_control(self, context: Context) -> None:
        """A worker that did not hear requests to resend would hold up every snapshot."""
        while True:
            await asyncio.sleep(context.pacing.control_check_s)
            with suppress(KafkaError):
                await context.control.read_to_end(context.reader)
                self._health.progress("control")
