"""Answers questions about the past from the history topic, which it reads only once someone asks."""

import asyncio
import logging
from datetime import datetime

from aiokafka import ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.mirror import mirror
from betastream.model.versions import is_stale
from betastream.web.replies import await_or_refuse, not_yet
from betastream.web.timeline import Point, Series, Timeline, read_point

log = logging.getLogger(__name__)

SCAN_S = 20
_QUIET_S = 5


class Archive:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic
        self._timeline = Timeline()
        self._wanted = asyncio.Event()
        self._caught_up = asyncio.Event()
        self._one_scan_at_a_time = asyncio.Lock()

    async def run(self) -> None:
        """Follow the topic. A viewer's request must not end a worker, so a refusal waits for the next one."""
        while True:
            await self._wanted.wait()
            try:
                await mirror(self._cluster, self._topic, self._take, _QUIET_S)
            except (BetastreamError, KafkaError) as error:
                log.error("cannot read %s: %s", self._topic, error)
            self._timeline = Timeline()
            self._caught_up.clear()
            self._wanted.clear()

    def _take(self, records: list[ConsumerRecord]) -> None:
        if not records:
            self._caught_up.set()
        for record in records:
            if read := read_point(record.partition, record.offset, record.value):
                self._timeline.add(*read)

    async def series(self, experiment: str) -> Series:
        self._wanted.set()
        await await_or_refuse(self._caught_up, f"still reading the topic {self._topic}")
        return self._timeline.series.get(experiment) or Series()

    async def in_force(self, experiment: str, time: datetime) -> Point | None:
        """The topic's last point at or before `time`, even if it was thinned out of memory."""
        series = await self.series(experiment)
        before, after = series.around(time)
        if before is None or after is None or not series.thinned or before.partition != after.partition:
            return before
        try:
            async with asyncio.timeout(SCAN_S), self._one_scan_at_a_time:
                return await self._scan(experiment, time, before, after.offset)
        except (BetastreamError, KafkaError, TimeoutError) as error:
            raise not_yet(f"cannot search {self._topic}: {str(error) or 'it took too long'}") from error

    async def _scan(self, experiment: str, time: datetime, best: Point, end: int) -> Point:
        partition = TopicPartition(self._topic, best.partition)
        key = experiment.encode()
        async with self._cluster.consumer() as consumer:
            consumer.assign([partition])
            consumer.seek(partition, best.offset + 1)
            while await consumer.position(partition) < end:
                for record in (await consumer.getmany(timeout_ms=500)).get(partition, ()):
                    if record.key == key and (
                        read := read_point(best.partition, record.offset, record.value)
                    ):
                        _, point = read
                        if point.time > time:
                            return best
                        if not is_stale(point, best):
                            best = point
        return best
