"""Events to send to a worker, and ways to look at it."""

from urllib.error import HTTPError
from urllib.request import urlopen

from aiokafka.admin import RecordsToDelete
from prometheus_client.parser import text_string_to_metric_families

from tests import reference
from tests.support import administer, get_snapshot, partitions_of


def assigned(unit, **fields):
    return {"experiment": "e", "unit": unit, "arm": "a", "timestamp": "2026-03-02T10:00:00Z"} | fields


def outcome(unit, success=True, **fields):
    return {"experiment": "e", "unit": unit, "success": success, "timestamp": "2026-03-02T10:01:00Z"} | fields


def arm_of(worker, experiment="e"):
    """The first arm's figures under the default metric, or nothing: an experiment may have no arms yet."""
    snapshot = get_snapshot(worker, experiment)
    arms = snapshot["metrics"]["default"]["arms"] if snapshot else []
    return arms[0] if arms else {}


def served_counts(worker, experiments):
    return reference.counts_in(filter(None, (get_snapshot(worker, name) for name in experiments)))


def metric(worker, name, **labels):
    with urlopen(f"{worker.url}/metrics", timeout=60) as reply:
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
        with urlopen(worker.url + path, timeout=60) as reply:
            return reply.read().decode().strip()
    except HTTPError as error:
        with error:
            return error.read().decode().strip()
    except OSError:
        return "not listening"


def last_words(worker):
    """The one line that a worker stops with."""
    assert worker.process.wait(180) == 1
    log = worker.log.read_text()
    assert "Traceback" not in log
    return log.splitlines()[-1]


def expire(brokers, offsets):
    """Delete each partition's records before its offset, or all of them where that is -1."""
    doomed = {partition: RecordsToDelete(offset) for partition, offset in offsets.items()}
    administer(brokers, lambda admin: admin.delete_records(doomed))


def empty_topic(brokers, topic):
    expire(brokers, dict.fromkeys(partitions_of(brokers, topic), -1))


def committed(brokers, group):
    offsets = administer(brokers, lambda admin: admin.list_consumer_group_offsets(group))
    return {partition: each.offset for partition, each in offsets.items()}
