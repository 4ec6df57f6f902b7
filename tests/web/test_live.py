import asyncio

import orjson
import pytest
from aiohttp import ClientError, web
from aiohttp.test_utils import TestClient, TestServer

from betastream.web import live
from betastream.web.replies import Refusal
from betastream.web.store import LatestSnapshots


def test_a_stalled_viewer_is_cut_off_and_its_place_goes_to_the_next(monkeypatch):
    monkeypatch.setattr(live, "STALL_S", 0.2)
    monkeypatch.setattr(live, "MOST_VIEWERS", 1)
    store = LatestSnapshots()
    more_than_sockets_hold = "x" * 30_000_000
    snapshot = {"schema": 1, "experiment": "e", "version": 1, "arms": [], "padding": more_than_sockets_hold}
    store.take(b"e", orjson.dumps(snapshot))
    viewers = live.Viewers(store)

    async def stream(request):
        try:
            return await viewers.stream(request)
        except Refusal as refusal:
            return refusal.reply()

    async def admitted(client, experiment):
        while (reply := await client.get("/", params={"experiment": experiment})).status != 200:
            await asyncio.sleep(0.05)
        return reply

    async def watch():
        app = web.Application()
        app.router.add_get("/", stream)
        async with TestClient(TestServer(app)) as client, asyncio.timeout(120):
            healthy = await admitted(client, "other")
            assert (await client.get("/?experiment=other")).status == 503
            healthy.close()

            stalled = await admitted(client, "e")
            await admitted(client, "other")
            with pytest.raises(ClientError):
                await stalled.read()

    asyncio.run(watch())
