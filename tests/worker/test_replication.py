import asyncio

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from betastream.kafka.cluster import Cluster
from betastream.kafka.local import local_kafka
from betastream.kafka.provision import provision
from betastream.kafka.topics import Topics
from tests.support import wait_for
from tests.worker.steps import administer


def test_on_three_brokers_every_topic_has_three_replicas_and_needs_two(needs_kafka):
    with local_kafka(nodes=3) as kafka:
        brokers = kafka.brokers
        wait_for(lambda: len(administer(brokers, lambda admin: admin.describe_cluster())["brokers"]) == 3)
        names = list(asyncio.run(provision(Cluster(brokers), Topics("t"))).partitions)
        topics = administer(brokers, lambda admin: admin.describe_topics(names))
        resources = [
            ConfigResource(ConfigResourceType.TOPIC, n, {"min.insync.replicas": None}) for n in names
        ]
        (response,) = administer(brokers, lambda admin: admin.describe_configs(resources))

    assert {len(partition["replicas"]) for topic in topics for partition in topic["partitions"]} == {3}
    assert [settings[0][1] for *_, settings in response.resources] == ["2"] * 11
