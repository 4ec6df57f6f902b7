"""Events to send to a worker, and ways to look at it."""

import asyncio
from urllib.error import HTTPError
from urllib.request import urlopen

from aiokafka import TopicPartition
from aiokafka.admin import RecordsToDelete
from prometheus_client.parser import text_string_to_metric_families

from betastream.kafka.cluster import Cluster
from betastream.kafka.provision import partition_counts
from tests import reference
from tests.support import get_snapshot


def assigned(unit, **fields):
    return {"experiment": "e", "unit": unit, "arm": "a", "timestamp": "2026-03-02T10:00:00Z"} | fields


def outcome(unit, success=True, **fields):
    return {"experiment": "e", "unit": unit, "success": success, "timestamp": "2026-03-02T10:01:00Z"} | fields


def arm_of(worker, experiment="e"):
    """The first arm's figures under the default metric, or nothing while it has no arm."""
    snapshot = get_snapshot(worker, experiment)
    arms = snapshot["metrics"]["default"]["arms"] if snapshot else []
    return arms[0] if arms else {}


def served_counts(worker, experiments):
    return reference.counts_in(filter(None, (get_snapshot(worker, name) for name in experiments)))


def metric(worker, name, **labels):
    with urlopen(f"{worker.url}/metrics", timeout=10) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    samples = (sample for family in families for sample in family.samples if sample.name.endswith(name))
    wanted = (name, f"betastream_{name}")
    return sum(
        sample.value
        for sample in samples
        if sample.name in wanted and labels.items() <= sample.labels.items()
    )


def probe(worker, path):
    """The reply's text, whatever its status."""
    try:
        with urlopen(worker.url + path, timeout=10) as reply:
            return reply.read().decode().strip()
    except HTTPError as error:
        with error:
            return error.read().decode().strip()
    except OSError:
        return "not listening"


def last_words(worker):
    """The one line that a worker stops with."""
    assert worker.process.wait(90) == 1
    log = worker.log.read_text()
    assert "Traceback" not in log
    return log.splitlines()[-1]


def administer(brokers, act):
    async def run():
        async with Cluster(brokers).admin() as admin:
            return await act(admin)

    return asyncio.run(run())


def empty_topic(brokers, topic):
    """As if all its records had expired."""

    async def empty(admin):
        count = (await partition_counts(admin, [topic]))[topic]
        await admin.delete_records({TopicPartition(topic, n): RecordsToDelete(-1) for n in range(count)})

    administer(brokers, empty)
