"""Server-sent events.

Nothing is queued for a viewer: each looks at the store on its own beat and sends what has changed. So
a slow one skips versions, a stalled one holds one snapshot, and the pipeline never waits for either.
"""

import asyncio
import itertools

from aiohttp import web

from betastream.web.replies import Refusal, not_yet
from betastream.web.store import LatestSnapshots

BEAT_S = 0.5
BEATS_A_HEARTBEAT = 10
STALL_S = 30
MOST_VIEWERS = 500
EXPERIMENTS_A_STREAM = 100

_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}


class Viewers:
    def __init__(self, store: LatestSnapshots) -> None:
        self.count = 0
        self._store = store

    async def stream(self, request: web.Request) -> web.StreamResponse:
        experiments = request.query.getall("experiment", [])
        if not 1 <= len(experiments) <= EXPERIMENTS_A_STREAM:
            raise Refusal(400, f"name 1 to {EXPERIMENTS_A_STREAM} experiments: ?experiment=A&experiment=B")
        if self.count >= MOST_VIEWERS:
            raise not_yet(f"this server has its {MOST_VIEWERS} viewers: start another `betastream serve`")
        response = web.StreamResponse(headers=_HEADERS)
        self.count += 1
        try:
            await response.prepare(request)
            await self._feed(response, dict.fromkeys(experiments))
        except TimeoutError, ConnectionError:
            # Closing politely would wait for the stalled viewer to read what is buffered.
            if request.transport is not None:
                request.transport.abort()
        finally:
            self.count -= 1
        return response

    async def _feed(self, response: web.StreamResponse, sent: dict[str, str | None]) -> None:
        for beat in itertools.count():
            for experiment, etag in sent.items():
                stored = self._store.snapshots.get(experiment)
                if stored is not None and stored.etag != etag:
                    sent[experiment] = stored.etag
                    await _send(response, b"event: snapshot\ndata: %b\n\n" % stored.body())
            if beat % BEATS_A_HEARTBEAT == 0:
                await _send(response, b": alive\n\n")
            await asyncio.sleep(BEAT_S)


async def _send(response: web.StreamResponse, frame: bytes) -> None:
    async with asyncio.timeout(STALL_S):
        await response.write(frame)
