import asyncio

import orjson
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer

from betastream.web import live
from betastream.web.replies import Refusal
from betastream.web.store import Store


def test_a_stalled_viewer_is_cut_off_and_its_place_goes_to_the_next(monkeypatch):
    monkeypatch.setattr(live, "STALL_S", 1)
    monkeypatch.setattr(live, "MOST_VIEWERS", 1)
    store = Store()
    more_than_sockets_hold = "x" * 30_000_000
    snapshot = {"schema": 1, "experiment": "e", "version": 1, "arms": [], "padding": more_than_sockets_hold}
    store.take(b"e", orjson.dumps(snapshot))
    viewers = live.Viewers(store)

    async def stream(request):
        try:
            return await viewers.stream(request)
        except Refusal as refusal:
            return refusal.reply()

    async def watch():
        app = web.Application()
        app.router.add_get("/", stream)
        server = TestServer(app)
        async with TestClient(server) as client, asyncio.timeout(30):
            stalled = await client.get("/?experiment=e")
            statuses = [stalled.status]
            while statuses[1:][-1:] != [200]:
                statuses.append((await client.get("/?experiment=other")).status)
                await asyncio.sleep(0.05)
            return statuses

    assert asyncio.run(watch())[:2] == [200, 503]
