"""POST /api/events: judges a batch as ingest would, and writes what passes to the input topics."""

import asyncio
import re
from typing import TYPE_CHECKING, Any

import msgspec
from aiohttp import web

from betastream.kafka.admin.topics import Topics
from betastream.web import metrics
from betastream.web.clients.inputs import Inputs, NotWritten, TooLarge
from betastream.web.clients.intake import BATCH_BYTES, BATCH_EVENTS, Rate, read_body
from betastream.web.replies import Refusal, json_reply, not_yet

if TYPE_CHECKING:
    from betastream.web.clients.screening import Screen

MOST_BATCHES = 128
"""That are being read or written at once."""

_ACCEPTED, _REJECTED = metrics.EVENTS.labels("accepted"), metrics.EVENTS.labels("rejected")
# The first alternative steps over an escaped backslash.
_SURROGATE = re.compile(rb"\\(?:\\|(u[dD][89a-fA-F]))")


class _Batch(msgspec.Struct, forbid_unknown_fields=True):
    """A misspelt key must not pass for an empty batch."""

    assignments: list[msgspec.Raw] | None = None
    outcomes: list[msgspec.Raw] | None = None


_decode_batch = msgspec.json.Decoder(_Batch).decode


def _load_screen() -> Screen:
    # Imported late: Numba would double the start and the memory of a server that only shows results.
    from betastream.web.clients.screening import Screen

    return Screen()


class Events:
    def __init__(self, topics: Topics, inputs: Inputs, rate: Rate) -> None:
        self._topics = {"assignment": topics.assignments, "outcome": topics.outcomes}
        self._inputs, self._rate = inputs, rate
        self._screen: asyncio.Task[Screen] | None = None
        self._batches = 0

    def prepare(self) -> asyncio.Task[Screen]:
        """In a thread, or it would hold up every request."""
        self._screen = self._screen or asyncio.create_task(asyncio.to_thread(_load_screen))
        return self._screen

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
        screen = await asyncio.shield(self.prepare())
        good, rejected = {}, []
        batch = {"assignment": assignments, "outcome": outcomes}
        for kind, faults in (await screen.judge(batch)).items():
            topic, values = self._topics[kind], batch[kind]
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


def _split(body: bytes) -> list[list[Any]]:
    """Each assignment and each outcome, as it was written."""
    # JavaScript cuts emoji in half. That would fail the whole batch here, where it is the decoder's to
    # judge, so those escapes are hidden behind a byte that UTF-8 does not have.
    hidden, halves = (body, 0) if b"\\" not in body or b"\xff" in body else _SURROGATE.subn(_hide, body)
    try:
        batch = _decode_batch(hidden)
    except (ValueError, RecursionError) as error:
        expected = '{"assignments": [...], "outcomes": [...]}'
        raise Refusal(400, f"the body must be {expected}: {str(error)[:200]}") from None
    kinds: list[list[Any]] = [batch.assignments or [], batch.outcomes or []]
    if sum(map(len, kinds)) > BATCH_EVENTS:
        raise Refusal(413, f"a batch may have at most {BATCH_EVENTS:,} events")
    return [[bytes(raw).replace(b"\xff", b"\\") for raw in raws] for raws in kinds] if halves else kinds


def _hide(escape: re.Match[bytes]) -> bytes:
    return b"\xff" + escape[1] if escape[1] else escape[0]
