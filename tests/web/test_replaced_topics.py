"""Topics that are deleted and made again, which is how a Kafka that comes back empty looks to a reader."""

import asyncio

from betastream import Allocator
from betastream.client import feeds
from betastream.kafka.connect.cluster import Cluster
from load.harness import admin
from tests.support import send, wait_for


def snapshot(experiment, founded, **weights):
    arms = [{"arm": arm, "weight": weight, "assigned": 0} for arm, weight in weights.items()]
    return {"schema": 1, "experiment": experiment, "founded": founded, "version": founded, "arms": arms}


def point(founded):
    return snapshot("e", founded) | {"time": "2027-01-05T10:00:00Z"}


def test_a_server_and_an_allocator_take_up_the_new_topics(site, brokers, name, monkeypatch):
    monkeypatch.setattr(feeds, "_QUIET_S", 1)

    def history():
        return [each["version"] for each in site.get("/api/history", experiment="e").json()["points"]]

    with Allocator(brokers, name=name) as allocator:
        site.publish(snapshot("gone", 9, old=1), *[snapshot("e", 9, old=1)] * 5)
        send(brokers, site.topics.history, [point(8), point(9)])
        wait_for(lambda: allocator.weights("e") == {"old": 1} and history() == [8, 9])

        asyncio.run(admin.delete(Cluster(brokers), name))
        site.create_topics()
        site.publish(snapshot("e", 2, new=1))
        send(brokers, site.topics.history, [point(2)])
        wait_for(lambda: site.get("/api/experiments/gone").status_code == 404)
        wait_for(lambda: allocator.weights("e") == {"new": 1} and history() == [2])
