"""Logs the assignments that a server has given. No request waits for Kafka, so they wait here."""

import asyncio
import logging
from contextlib import suppress

import msgspec

from betastream.web import metrics
from betastream.web.clients.inputs import Inputs, NotWritten, TooLarge

log = logging.getLogger(__name__)

BUFFER_BYTES = 32 << 20
_LINGER_S = 0.02
_RETRY_S = 0.25
_EVENTS_A_WRITE = 5_000
_encode = msgspec.json.Encoder().encode


class Logged(msgspec.Struct, omit_defaults=True, gc=False):
    """An assignment, or with no arm only a link."""

    unit: str
    timestamp: int
    same_as: str | None = None
    experiment: str | None = None
    arm: str | None = None
    probability: float | None = None
    split: str | None = None
    group: str | None = None


class Logbook:
    def __init__(self, inputs: Inputs, topic: str) -> None:
        self._inputs, self._topic, self._room = inputs, topic, BUFFER_BYTES
        self._waiting: list[bytes] = []
        self._has_news, self._is_written = asyncio.Event(), asyncio.Event()
        self._is_written.set()
        self._is_dropping = False
        metrics.WAITING.set_function(self._waiting.__len__)

    def put(self, event: Logged) -> None:
        value = _encode(event)
        if len(value) > self._room:
            self._drop(1, "the buffer is full")
            return
        self._room -= len(value)
        self._waiting.append(value)
        self._has_news.set()
        self._is_written.clear()

    async def run(self) -> None:
        while await self._has_news.wait():
            await asyncio.sleep(_LINGER_S)
            values = self._waiting[:_EVENTS_A_WRITE]
            try:
                await self._inputs.write({self._topic: values})
                self._is_dropping = False
            except TooLarge as error:
                self._drop(len(values), str(error))
            except NotWritten:
                await asyncio.sleep(_RETRY_S)
                continue
            del self._waiting[: len(values)]
            self._room += sum(map(len, values))
            if not self._waiting:
                self._has_news.clear()
                self._is_written.set()

    async def flush(self, seconds: float) -> None:
        """For when the server stops."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._is_written.wait(), seconds)
        if self._waiting:
            log.error("%d assignments were never logged, as Kafka did not take them", len(self._waiting))

    def _drop(self, events: int, why: str) -> None:
        metrics.DROPPED.inc(events)
        if not self._is_dropping:
            log.error("assignments are being given and not logged: %s", why)
        self._is_dropping = True
