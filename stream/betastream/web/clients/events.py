"""POST /api/events: judges a batch as ingest would, and writes what passes to the input topics."""

import asyncio
import re
import time
from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from aiohttp import web

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.kafka.admin.topics import Topics
from betastream.model.facts import CORRECTION, OUTCOME, WITHDRAWN
from betastream.model.times import read_times
from betastream.web import metrics
from betastream.web.clients.inputs import Inputs, NotWritten, TooLarge
from betastream.web.clients.intake import BATCH_BYTES, BATCH_EVENTS, Rate, read_body
from betastream.web.replies import Refusal, json_reply, not_yet

MOST_BATCHES = 128
"""That are being read or written at once."""

_NOT_ALLOWED = "corrections, withdrawals and erasures must be written to Kafka, not posted here"
_ACCEPTED, _REJECTED = metrics.EVENTS.labels("accepted"), metrics.EVENTS.labels("rejected")
# The first alternative steps over an escaped backslash.
_SURROGATE = re.compile(rb"\\(?:\\|(u[dD][89a-fA-F]))")


class _Batch(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt key must not pass for an empty batch."""

    assignments: list[msgspec.Raw] | None = None
    outcomes: list[msgspec.Raw] | None = None


_decode_batch = msgspec.json.Decoder(_Batch).decode


class _AnyNames(Names):
    """The limits on names are ingest's to apply: only it knows which are declared, and which are taken."""

    def admit(self, experiment: str, named: Iterable[tuple[str, str]]) -> None:
        return None


class Events:
    def __init__(self, topics: Topics, inputs: Inputs, rate: Rate) -> None:
        self._topics = {"assignment": topics.assignments, "outcome": topics.outcomes}
        self._inputs, self._rate = inputs, rate
        self._decoder = Decoder(Definitions(), _AnyNames(Definitions()), "assignment", "outcome")
        self._batches = 0

    async def warm_up(self) -> None:
        """Load the decoder's kernel in a thread, or the first batch would hold up every request."""
        await asyncio.to_thread(read_times, ["2026-01-01"])

    async def post(self, request: web.Request) -> web.Response:
        if self._batches >= MOST_BATCHES:
            raise not_yet(f"this server is busy with {MOST_BATCHES} batches")
        self._batches += 1
        try:
            return await self._take(request)
        finally:
            self._batches -= 1

    async def _take(self, request: web.Request) -> web.Response:
        self._rate.spend(0)
        assignments, outcomes = _split(await read_body(request, BATCH_BYTES))
        self._rate.spend(count := len(assignments) + len(outcomes))
        good, rejected = {}, []
        for (kind, topic), values in zip(self._topics.items(), (assignments, outcomes), strict=True):
            faults = self._judge(kind, values)
            good[topic] = [value for at, value in enumerate(values) if at not in faults] if faults else values
            rejected += [
                {"kind": kind, "index": index, "reason": reason, "detail": detail}
                for index, (reason, detail) in sorted(faults.items())
            ]
        if accepted := count - len(rejected):
            try:
                await self._inputs.write(good)
            except TooLarge as error:
                raise Refusal(413, str(error)) from None
            except NotWritten as error:
                raise not_yet(f"{error}. Send the batch again") from None
        _ACCEPTED.inc(accepted)
        _REJECTED.inc(len(rejected))
        return json_reply({"accepted": accepted, "rejected": rejected})

    def _judge(self, kind: str, values: list[bytes]) -> dict[int, tuple[str, str]]:
        """The reason and detail for each that may not be written, by its index."""
        if not values:
            return {}
        decoded = self._decoder.decode_lines(kind, values, time.time_ns() // 1_000_000)
        faults: dict[int, tuple[str, str]] = {
            index: (why, detail) for index, why, detail in decoded.rejections
        }
        for block, origins in zip(decoded.blocks, decoded.origins, strict=True):
            kinds = block.facts["kind"]
            for row in np.flatnonzero(kinds & np.where(kinds & OUTCOME, CORRECTION, WITHDRAWN)).tolist():
                faults[int(origins[row])] = "not_allowed", _NOT_ALLOWED
        return faults


def _split(body: bytes) -> tuple[list[bytes], list[bytes]]:
    """Each event as it was written."""
    # JavaScript cuts emoji in half. That would fail the whole batch here, where it is the decoder's to
    # judge, so those escapes are hidden behind a byte that UTF-8 does not have.
    hidden, halves = (body, 0) if b"\xff" in body else _SURROGATE.subn(_hide, body)
    try:
        batch = _decode_batch(hidden)
    except (ValueError, RecursionError) as error:
        expected = '{"assignments": [...], "outcomes": [...]}'
        raise Refusal(400, f"the body must be {expected}: {str(error)[:200]}") from None
    kinds: list[list[Any]] = [batch.assignments or [], batch.outcomes or []]
    if sum(map(len, kinds)) > BATCH_EVENTS:
        raise Refusal(413, f"a batch may have at most {BATCH_EVENTS:,} events")
    first, second = ([*map(bytes, raws)] for raws in kinds)
    if halves:
        first, second = ([value.replace(b"\xff", b"\\") for value in values] for values in (first, second))
    return first, second


def _hide(escape: re.Match[bytes]) -> bytes:
    return b"\xff" + escape[1] if escape[1] else escape[0]
