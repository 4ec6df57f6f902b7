"""A real `betastream serve` on topics that the test writes."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import orjson
import requests

from betastream.kafka.admin.topics import Topics
from betastream.model.history import Thinner
from betastream.runtime.processes import LOOPBACK, Child, free_port, is_listening
from tests.support import create_topic, send, wait_for


def _in_thread(call, *arguments, **options):
    """Playwright keeps an event loop running in the main thread, where these could not start their own."""
    with ThreadPoolExecutor() as pool:
        pool.submit(call, *arguments, **options).result()


class Site:
    def __init__(self, brokers, name, log):
        self.brokers, self.topics, self.log = brokers, Topics(name), log
        self.port = free_port()
        self.url = f"http://{LOOPBACK}:{self.port}"
        self.server = None

    def create_topic(self, topic):
        _in_thread(create_topic, self.brokers, topic)

    def create_topics(self):
        for topic in (self.topics.snapshots, self.topics.history):
            self.create_topic(topic)

    def start(self, *arguments, env=None):
        command = [sys.executable, "-m", "betastream", "serve", "--brokers", self.brokers]
        command += ["--name", self.topics.name, "--http", f"{LOOPBACK}:{self.port}", *arguments]
        self.server = Child("serve", command, self.log, os.environ | (env or {}))
        self.server.wait_until(lambda: is_listening(self.port))

    def get(self, path, headers=None, **query):
        return requests.get(self.url + path, params=query, headers=headers, timeout=30)

    def publish(self, *snapshots):
        """Returns once the server has the last of them."""
        _in_thread(send, self.brokers, self.topics.snapshots, snapshots, key=b"any")
        wait_for(
            lambda: (
                self.get("/api/experiments/", experiment=snapshots[-1]["experiment"]).content
                == orjson.dumps(snapshots[-1])
            )
        )

    def record(self, snapshots):
        """Write one experiment's history, each point published at its snapshot's `as_of`."""
        times_ms = [round(datetime.fromisoformat(each["as_of"]).timestamp() * 1000) for each in snapshots]
        points = [Thinner().point(*pair) for pair in zip(snapshots, times_ms, strict=True)]
        _in_thread(send, self.brokers, self.topics.history, points, key=snapshots[0]["experiment"].encode())
