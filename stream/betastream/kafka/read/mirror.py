"""Follows a topic for a copy of it in memory, and notices when it is no longer the topic that was copied."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing, suppress

from aiokafka import ConsumerRecord

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.read.follow import follow
from betastream.kafka.read.scan import scanner

log = logging.getLogger(__name__)

Take = Callable[[list[ConsumerRecord]], None]


async def mirror(cluster: Cluster, topic: str, take: Take, quiet_s: float = 3) -> None:
    """Gives `take` the batches of `follow`. Returns when the copy must be made afresh.

    That is when the topic was deleted or created again, as when Kafka comes back empty. A consumer is not
    told, and may just fall silent. So after each `quiet_s` with no record, we ask what the topic holds.
    """
    reader = _Reader(cluster, topic, take)
    reading = asyncio.create_task(reader.read())
    try:
        while not (await asyncio.wait([reading], timeout=quiet_s))[0]:
            if await reader.has_lost_the_topic():
                break
        else:
            reading.result()
    finally:
        reading.cancel()
        await asyncio.wait([reading])
    log.warning("the topic %s was deleted or created again, so we read it afresh", topic)


class _Reader:
    def __init__(self, cluster: Cluster, topic: str, take: Take) -> None:
        self._cluster, self._topic, self._take = cluster, topic, take
        self._positions: dict[int, int] = {}
        self._begun = self._heard = self._was_behind = False

    async def read(self) -> None:
        """Returns if offsets go back."""
        async with aclosing(follow(self._cluster, self._topic)) as batches:
            async for records in batches:
                for record in records:
                    if record.offset < self._positions.get(record.partition, 0):
                        return
                    self._positions[record.partition] = record.offset + 1
                self._begun = self._heard = True
                self._take(records)
                await asyncio.sleep(0)

    async def has_lost_the_topic(self) -> bool:
        if self._heard or not self._begun:
            self._heard = self._was_behind = False
            return False
        # While Kafka is away, the copy is the best that there is.
        with suppress(BetastreamError):
            async with scanner(self._cluster) as kafka:
                if not kafka.sees(self._topic):
                    return True
                spans = await kafka.spans(self._topic)
            unread = [s.stop - max(s.start, self._positions.get(p.partition, 0)) for p, s in spans.items()]
            stuck, self._was_behind = self._was_behind, max(unread) > 0
            return not self._heard and (stuck or min(unread) < 0)
        return False
