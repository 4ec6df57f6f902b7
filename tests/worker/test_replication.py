import asyncio

import pytest
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from betastream.kafka.admin.provision import provision
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.local import local_kafka
from tests.support import administer, wait_for, wait_for_brokers


@pytest.mark.thorough
def test_on_three_brokers_every_topic_has_three_replicas_and_needs_two(needs_kafka):
    with local_kafka(nodes=3) as kafka:
        brokers = kafka.brokers
        for address in brokers.split(","):
            wait_for_brokers(address, 3)
        names = list(asyncio.run(provision(Cluster(brokers), Topics("t"))).partitions)
        resources = [
            ConfigResource(ConfigResourceType.TOPIC, n, {"min.insync.replicas": None}) for n in names
        ]

        def replicas():
            topics = administer(brokers, lambda admin: admin.describe_topics(names))
            return [{len(partition["replicas"]) for partition in topic["partitions"]} for topic in topics]

        def needed():
            (response,) = administer(brokers, lambda admin: admin.describe_configs(resources))
            return [settings[0][1] for *_, settings in response.resources]

        # The broker that answers may not have heard of the topics yet.
        wait_for(lambda: replicas() == [{3}] * 11)
        wait_for(lambda: needed() == ["2"] * 11)
