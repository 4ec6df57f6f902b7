"""Keeps the chaos run's events flowing, whatever happens to the brokers."""

import asyncio
import heapq
import itertools
import time
from collections.abc import Sequence
from contextlib import suppress
from random import Random

import google_crc32c
from aiokafka.errors import KafkaError

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from load.chaos.events import Send, unit_story

BROKER_TROUBLE = (KafkaError, BetastreamError, OSError)
_TICK_S = 0.1


async def send_latin1_header(cluster: Cluster, topic: str, values: Sequence[bytes]) -> None:
    """One batch whose records have a header's name in Latin-1, which aiokafka cannot be asked to write."""
    async with cluster.producer(enable_idempotence=False) as producer:
        batch = producer.create_batch()
        for value in values:
            batch.append(key=None, value=value, timestamp=None, headers=[("gr??e", b"1")])
        data = bytes(batch._build()).replace(b"gr??e", "größe".encode("latin-1"))
        batch._buffer = data[:17] + google_crc32c.value(data[21:]).to_bytes(4) + data[21:]
        await (await producer.send_batch(batch, topic, partition=0))


class Sender:
    """It need not know which sends landed: the judge counts what is in the topics."""

    def __init__(self, cluster: Cluster, name: str, units_per_second: int, seed: int) -> None:
        self.enrolling = True
        self._cluster, self._name = cluster, name
        self._units_per_tick = max(1, round(units_per_second * _TICK_S))
        self._random = Random(seed)
        self._numbers = itertools.count()
        self._due: list[tuple[float, int, Send]] = []

    async def run(self) -> None:
        """Returns once `enrolling` is off and the last story is told."""
        while self.enrolling or self._due:
            with suppress(*BROKER_TROUBLE):
                await self._send_until_trouble()
            await asyncio.sleep(_TICK_S)

    async def _send_until_trouble(self) -> None:
        # Its metadata is kept fresh, so that it writes to added partitions at once.
        options = {"metadata_max_age_ms": 1_000, "request_timeout_ms": 5_000, "linger_ms": 5}
        async with self._cluster.producer(**options) as producer:
            while self.enrolling or self._due:
                now = time.time()
                if self.enrolling:
                    self._enrol(now)
                receipts = []
                while self._due and self._due[0][0] <= now:
                    _, number, send = heapq.heappop(self._due)
                    topic = f"{self._name}.{send.kind}"
                    receipts.append(await producer.send(topic, send.value, key=b"%d" % number))
                await asyncio.gather(*receipts)
                await asyncio.sleep(now + _TICK_S - time.time())

    def _enrol(self, now: float) -> None:
        for _ in range(self._units_per_tick):
            for send in unit_story(self._random, next(self._numbers), int(now * 1000)):
                heapq.heappush(self._due, (now + send.after_s, next(self._numbers), send))
