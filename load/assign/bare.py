"""A server that does nothing but answer: the most that this machine allows."""

import sys

import uvloop
from aiohttp import web

from betastream.runtime.processes import LOOPBACK


async def answer(request: web.Request) -> web.Response:
    await request.read()
    return web.Response(body=b'{"arm":"blue","fallback":true}', content_type="application/json")


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/api/assign", answer)
    web.run_app(app, host=LOOPBACK, port=int(sys.argv[1]), access_log=None, loop=uvloop.new_event_loop())
