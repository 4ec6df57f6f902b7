"""Serves HTTP and keeps the stages running. It waits out Kafka's troubles, and ends at any other."""

import asyncio
import gc
import logging
import signal

from aiokafka.errors import KafkaError

from betastream.definitions.model import Definitions
from betastream.definitions.watch import Watch
from betastream.errors import BetastreamError
from betastream.kafka.admin.provision import partition_counts, provision
from betastream.kafka.connect.probe import TurnedAway
from betastream.kafka.patches import patch_aiokafka
from betastream.runtime.heap import reuse_freed_buffers
from betastream.web.server import serving
from betastream.worker import metrics
from betastream.worker.cluster.outages import find_outage, passes
from betastream.worker.health import Health
from betastream.worker.join.holder import Holder
from betastream.worker.session import Session, Settings
from betastream.worker.webhooks.receivers import check_receivers

log = logging.getLogger(__name__)

# A broker that has just opened its port may turn clients away for a moment.
_TURNED_AWAY_TIMES = 5
_LAST_WRITE_S = 6


class Worker:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._pacing = settings, settings.pacing
        self._watch = Watch(settings.config) if settings.config else None
        self._definitions = self._watch.first if self._watch else Definitions()
        check_receivers(self._definitions.webhooks)
        self._health = Health(settings.pacing)
        self._holder = Holder()
        self._session: Session | None = None
        self._has_connected = False
        self._has_tried, self._has_stopped = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        """Returns after SIGTERM or SIGINT, with everything saved. An error leaves the tasks as they are."""
        stop = asyncio.Event()
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
        metrics.DEFINITIONS_VALID.set(1)
        self._health.obstacle("session", "the worker is starting")
        reuse_freed_buffers()
        patch_aiokafka()
        counting, answering = asyncio.create_task(self._keep_counting()), asyncio.create_task(self._serve())
        others = (stop.wait(), self._follow_edits(), self._keep_watch())
        self._tasks = [counting, answering, *map(asyncio.create_task, others)]
        try:
            done, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
            log.info("stopping")
            self._health.obstacle("stop", "the worker is stopping")
            counting.cancel()
            try:
                if self._session and self._health.outage is None:
                    async with asyncio.timeout(self._pacing.stop_s):
                        await self._session.stop()
            finally:  # the server logs the assignments that it still holds
                self._has_stopped.set()
                await asyncio.wait([answering], timeout=_LAST_WRITE_S)
        except Exception as error:
            if passes(error) or isinstance(error, KafkaError):
                cause = (
                    "did not answer in time" if isinstance(error, TimeoutError) else f"failed us: {error!r}"
                )
                kafka = f"Kafka at {self._settings.cluster.brokers}"
                raise BetastreamError(f"{kafka} {cause}. Nothing is lost: start the worker again") from error
            raise

    async def _serve(self) -> None:
        await self._has_tried.wait()  # by when the topics exist, unless Kafka is away
        settings = self._settings
        async with serving(settings.cluster, settings.topics, settings.http, self._health, self._holder):
            await self._has_stopped.wait()

    async def _keep_counting(self) -> None:
        turned_away = 0
        while True:
            try:
                await self._count()
            except Exception as error:
                turned_away = turned_away + 1 if isinstance(error, TurnedAway) else 0
                if turned_away == _TURNED_AWAY_TIMES and not self._has_connected:
                    raise BetastreamError(str(error)) from None
                # What the libraries raise in an outage is of no fixed kind.
                if not (passes(error) or (self._health.outage and not isinstance(error, BetastreamError))):
                    raise
                if self._session:
                    log.warning("starting the stages again, which loses nothing: %r", error)
                else:
                    self._health.note_kafka(str(error) or "it does not answer")
            self._has_tried.set()
            await self._abandon()
            await asyncio.sleep(self._pacing.chores_s)

    async def _count(self) -> None:
        settings = self._settings
        await self._check_sources(self._definitions)
        provisioned = await provision(settings.cluster, settings.topics, settings.shards)
        self._has_connected = True
        self._has_tried.set()
        self._health.note_kafka(None)
        self._session = Session(settings, self._health, self._definitions, self._holder)
        await self._session.run(provisioned)

    async def _abandon(self) -> None:
        if self._session:
            self._holder.detach()
            closing, self._session = self._session.abandon(), None
            await closing
            self._health.expect((), {"session": "the stages are starting again"})
            gc.unfreeze()
            gc.collect()  # or the old shards would take the room that the new ones need

    async def _keep_watch(self) -> None:
        health, topics = self._health, self._settings.topics
        while True:
            await asyncio.sleep(self._pacing.chores_s)
            if self._has_connected and health.suspects_kafka:
                used = {spec.name for spec in (*topics.public(), *topics.internal())}
                used |= {source.topic for source in self._definitions.sources}
                health.note_kafka(await find_outage(self._settings.cluster, used))
            if stalled := health.beyond_hope():
                raise BetastreamError(f"{'; '.join(stalled)}, though Kafka answers. A restart loses nothing")

    async def _follow_edits(self) -> None:
        edited = None
        while True:
            await asyncio.sleep(self._pacing.chores_s if edited else self._pacing.edits_s)
            try:
                if edited := (self._watch and self._watch.poll()) or edited:
                    check_receivers(edited.webhooks)
                    if edited.sources != self._definitions.sources:
                        await self._check_sources(edited)
                    self._definitions = edited
                    if self._session:
                        self._session.define(edited)
                    metrics.DEFINITIONS_VALID.set(1)
                    log.info("counting under the edited definitions")
            except (BetastreamError, KafkaError, TimeoutError) as error:
                if passes(error):
                    continue  # the edit is not at fault, and waits for Kafka
                metrics.DEFINITIONS_VALID.set(0)
                log.error("the edit is refused, and the last good definitions stay: %s", error)
            edited = None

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
