"""Topics with snapshots and no worker, so every draw is by the hash."""

import uuid

import orjson
import pytest

from betastream.kafka.admin.topics import Topics
from tests.support import create_topic, read_topic, send
from tests.web.clients.server import server


def snapshot(experiment, arms, **allocation):
    """As much of one as a client's routes read. A weight may be a status instead."""
    rows = [
        {"arm": arm, "assigned": 7}
        | ({"weight": 0, "status": weight} if isinstance(weight, str) else {"weight": weight})
        for arm, weight in arms.items()
    ]
    head = {"schema": 1, "experiment": experiment, "version": 3, "founded": 1}
    return head | {"arms": rows, "allocation": {"declared": True} | allocation}


EVEN = {"blue": 0.5, "control": 0.5}
SNAPSHOTS = [
    snapshot("checkout", {"blue": 0.25, "control": 0.75, "red": "harmful"}),
    snapshot("shipped", EVEN, serve="blue"),
    snapshot("ramp", EVEN, traffic=0.5, control="control"),
    snapshot("a/b ü?", EVEN),
    snapshot("closed", {"red": "harmful"}),
    snapshot("undeclared", EVEN, declared=False),
]


class Shop:
    def __init__(self, brokers):
        self.brokers, self.topics = brokers, Topics(f"test-{uuid.uuid4().hex[:10]}")
        for topic in (self.topics.snapshots, self.topics.assignments, self.topics.outcomes):
            create_topic(brokers, topic)
        send(brokers, self.topics.snapshots, SNAPSHOTS, key=b"any")

    def serve(self, brokers=None, **options):
        return server(brokers or self.brokers, self.topics.name, **options)

    def written(self, kind, prefix):
        """The values whose unit starts with `prefix`, byte for byte."""
        records = read_topic(self.brokers, getattr(self.topics, kind))
        return [record.value for record in records if f'"{prefix}'.encode() in record.value]

    def logged(self, prefix):
        return [orjson.loads(value) for value in self.written("assignments", prefix)]


@pytest.fixture(scope="session")
def shop(brokers):
    return Shop(brokers)


@pytest.fixture(scope="module")
def api(shop):
    with shop.serve(
        client_token="client", token="results", origins=frozenset(["https://shop.example"])
    ) as api:
        yield api
