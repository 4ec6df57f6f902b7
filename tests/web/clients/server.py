"""A real server in a thread of the test's own process, which starts far sooner than a command."""

import asyncio
import re
import threading
from contextlib import contextmanager

import requests

from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.runtime.processes import LOOPBACK, free_port
from betastream.web.options import HttpOptions
from betastream.web.server import serving
from tests.support import wait_for

FLAGS = "/ofrep/v1/evaluate/flags"


class Caller:
    def __init__(self, url, token=None):
        self.url, self.token = url, token

    def call(self, method, path, headers=None, **options):
        bearer = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        return requests.request(
            method, self.url + path, headers=bearer | (headers or {}), timeout=60, **options
        )

    def post(self, path, body, headers=None):
        if isinstance(body, bytes):
            return self.call("POST", path, {"Content-Type": "application/json"} | (headers or {}), data=body)
        return self.call("POST", path, headers, json=body)

    def assign(self, unit, experiment="checkout", **more):
        reply = self.post("/api/assign", {"experiment": experiment, "unit": unit, **more})
        assert reply.ok, reply.text
        return reply.json()

    def allocation(self, experiment="checkout", headers=None):
        return self.call("GET", "/api/allocation", headers, params={"experiment": experiment})

    def metric(self, name):
        text = self.call("GET", "/metrics").text
        return float(re.findall(rf"^betastream_{re.escape(name)} (.+)$", text, re.MULTILINE)[0])


@contextmanager
def in_thread(context):
    """Holds an asynchronous context manager open, on an event loop of its own."""
    entered, done, failures = threading.Event(), threading.Event(), []

    async def hold():
        try:
            async with context:
                entered.set()
                await asyncio.to_thread(done.wait)
        except Exception as error:
            failures.append(error)
            entered.set()
            done.set()

    thread = threading.Thread(target=asyncio.run, args=[hold()], daemon=True)
    thread.start()
    entered.wait()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not failures


@contextmanager
def server(brokers, name, **options):
    http = HttpOptions(port=free_port(), **options)
    with in_thread(serving(Cluster(brokers), Topics(name), http, None)):
        caller = Caller(f"http://{LOOPBACK}:{http.port}", http.client_token)
        wait_for(lambda: caller.call("GET", "/readyz").ok)
        yield caller
