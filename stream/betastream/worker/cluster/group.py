"""Membership of a consumer group, for a stage that decides for itself where to read."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import (
    CommitFailedError,
    IllegalStateError,
    KafkaError,
    KafkaTimeoutError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
)

from betastream.kafka.connect.probe import Unreachable
from betastream.kafka.fetch.fetches import fetch_together

log = logging.getLogger(__name__)

SESSION_S = 10
HEARTBEAT_S = 2

GROUP_OPTIONS = {
    "auto_offset_reset": "none",
    "session_timeout_ms": SESSION_S * 1000,
    "heartbeat_interval_ms": HEARTBEAT_S * 1000,
    "fetch_max_wait_ms": 1_500,
    "request_timeout_ms": 15_000,
    "metadata_max_age_ms": 5_000,
    # A long restore is no reason to leave the group. The watchdog catches a stage that is really stuck.
    "max_poll_interval_ms": 3_600_000,
}


@asynccontextmanager
async def left_in_time[T](member: AbstractAsyncContextManager[T], seconds: float = 3) -> AsyncIterator[T]:
    """For a stage's consumer, whose closing can hang. Once all is saved, that must not hold up a stop."""
    limit = asyncio.timeout(None)
    try:
        async with limit, member as consumer:
            yield consumer
            limit.reschedule(asyncio.get_running_loop().time() + seconds)
    except TimeoutError:
        if not limit.expired():
            raise
        log.warning("a consumer did not close in %g s, so its group may have to wait for a timeout", seconds)


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Does no work inside a rebalance: it only notes one, and the stage catches up between its turns."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        fetch_together(consumer)
        self.consumer = consumer
        self.settled = False
        """The stage has taken up the current assignment. Until then it must not use what it fetches."""
        self._assigned: set[TopicPartition] | None = None
        self._commit: asyncio.Task[None] | None = None

    def subscribe(self, topics: Collection[str]) -> None:
        self.on_partitions_revoked(())
        self.consumer.subscribe(sorted(topics), listener=self)

    def on_partitions_revoked(self, revoked: Collection[TopicPartition]) -> None:
        self.settled, self._assigned = False, None

    def on_partitions_assigned(self, assigned: Collection[TopicPartition]) -> None:
        self.settled, self._assigned = False, set(assigned)

    def take_assignment(self) -> set[TopicPartition] | None:
        """None during a rebalance. Check `settled` again after any await, before a seek."""
        self.settled = self._assigned is not None
        return self._assigned

    @asynccontextmanager
    async def taking_up(self) -> AsyncIterator[None]:
        """A passing fault in the block has the stage begin again. The watchdog bounds how long for."""
        try:
            yield
        except (KafkaError, Unreachable) as error:
            if isinstance(error, KafkaError) and not (
                error.retriable or isinstance(error, KafkaTimeoutError)
            ):
                raise
            self.settled = False
            await asyncio.sleep(0.5)

    async def fetch(self, wait_s: float) -> dict[TopicPartition, list[Any]]:
        """Nothing if a rebalance has come between: the stage will seek back."""
        try:
            # `getmany` ignores its own limit for as long as a rebalance lasts.
            async with asyncio.timeout(wait_s + 1):
                fetched = await self.consumer.getmany(timeout_ms=wait_s * 1000)
        except NoOffsetForPartitionError, TimeoutError:
            return {}
        except OffsetOutOfRangeError:
            if self.settled:  # before that, the offset was aiokafka's choice and not the stage's
                raise
            return {}
        return fetched if self.settled else {}

    def lag(self, positions: dict[TopicPartition, int]) -> int:
        """As of the latest fetches."""
        owned = self.consumer.assignment() if self.settled else ()
        return sum(max((self.consumer.highwater(p) or 0) - positions[p], 0) for p in positions if p in owned)

    def waits_for_transaction(self, partition: TopicPartition, position: int) -> bool:
        """Whether someone's open transaction is all that keeps us from reading on."""
        if not self.settled:
            return False
        stable, end = self.consumer.last_stable_offset(partition), self.consumer.highwater(partition)
        return stable is not None and position >= stable < end

    def commit_soon(self, positions: dict[TopicPartition, int]) -> bool:
        """Returns whether a commit was started. One that fails only means that records are read again."""
        if self._commit is not None and not self._commit.done():
            return False
        self._commit = asyncio.create_task(self.commit(dict(positions)))
        return True

    async def commit(self, positions: dict[TopicPartition, int]) -> None:
        if self._commit is not None and self._commit is not asyncio.current_task():
            await self._commit
        try:
            if positions and self.settled:
                await self.consumer.commit(positions)
        except CommitFailedError, IllegalStateError:
            pass  # the partitions have moved
        except KafkaError as error:
            log.warning("could not commit offsets: %s", error)
