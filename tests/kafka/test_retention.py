import asyncio

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from betastream.kafka.admin.provision import provision
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from tests.kafka.conftest import topic_settings
from tests.support import administer, create_topic, wait_for

THIRTY_DAYS = "2592000000"
FIRST_RELEASE = {
    "retention.ms": "-1",
    "retention.bytes": "10737418240",
    "segment.bytes": "268435456",
    "max.message.bytes": "2097152",
}


def start(brokers, name):
    asyncio.run(provision(Cluster(brokers), Topics(name), 1))


def retentions(brokers, name):
    return [
        topic_settings(brokers, f"{name}.{topic}")["retention.ms"] for topic in ("dead-letters", "resent")
    ]


def test_letters_are_kept_for_thirty_days(brokers, name):
    start(brokers, name)
    assert retentions(brokers, name) == [THIRTY_DAYS, THIRTY_DAYS]


def test_an_older_deployment_gets_that_too_unless_its_owner_has_chosen(brokers, name):
    letters = f"{name}.dead-letters"
    create_topic(brokers, letters, config=FIRST_RELEASE | {"compression.type": "zstd"})
    create_topic(brokers, f"{name}.resent", config=FIRST_RELEASE | {"retention.ms": "9000000000"})
    start(brokers, name)
    wait_for(lambda: retentions(brokers, name) == [THIRTY_DAYS, "9000000000"])
    settings = topic_settings(brokers, letters)
    assert (settings["compression.type"], settings["max.message.bytes"]) == ("zstd", "2097152")

    for_ever = ConfigResource(ConfigResourceType.TOPIC, letters, settings | {"retention.ms": "-1"})
    administer(brokers, lambda admin: admin.alter_configs([for_ever]))
    wait_for(lambda: retentions(brokers, name)[0] == "-1")
    start(brokers, name)
    assert retentions(brokers, name)[0] == "-1"
