"""The real API and dashboard, on snapshots that the test hands them, with no Kafka."""

import asyncio
import threading

import orjson
from aiohttp import web

from betastream.runtime.processes import LOOPBACK
from betastream.web import server
from betastream.web.access import Access, guarded
from betastream.web.api import Api
from betastream.web.options import HttpOptions
from betastream.web.store import LatestSnapshots
from betastream.web.timeline import Series


class _NoHistory:
    async def series(self, experiment):
        return Series()


class Showroom:
    def __init__(self, snapshots, token=None):
        store, caught_up = LatestSnapshots(), asyncio.Event()
        caught_up.set()
        for snapshot in snapshots:
            store.take(None, orjson.dumps(snapshot))
        http, api = (
            HttpOptions(token=token),
            Api("nowhere:9092", "betastream", store, caught_up, _NoHistory()),
        )
        app = server._application(http, server._NoWorker(), store, caught_up)
        app.add_routes(guarded(Access(http).refusal, api.routes()))
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        # Playwright keeps an event loop running in the main thread.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._listen())
        self.url = f"http://{LOOPBACK}:{self._runner.addresses[0][1]}"

    async def _listen(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, LOOPBACK, 0).start()

    def _run(self, coroutine):
        asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def stop(self):
        if not self._loop.is_closed():
            self._run(self._runner.cleanup())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
