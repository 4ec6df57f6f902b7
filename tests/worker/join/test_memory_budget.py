"""Near its budget the join stops and says why, and each way out lets it finish with exact counts."""

import asyncio

import orjson
import pytest
from aiokafka import TopicPartition

from betastream.kafka.connect.cluster import Cluster
from betastream.worker.join.memory import default_budget
from load.harness import fill
from tests.support import get_snapshot, wait_for
from tests.worker.steps import arm_of, assigned, metric, probe

UNITS = 1_200_000
ROOM_BYTES = 150 << 20


@pytest.mark.parametrize(
    ("membership", "limited", "unlimited"),
    [
        ("0::/", "memory.max", "other/memory.max"),
        ("0::/system.slice/ours.service", "system.slice/ours.service/memory.max", "system.slice/memory.max"),
        ("0::/system.slice/ours.service", "system.slice/memory.high", "system.slice/ours.service/memory.max"),
        ("5:cpu:/\n4:memory:/jobs/ours\n0::/", "memory/jobs/memory.limit_in_bytes", "memory.max"),
        ("4:memory:/docker/not-mounted", "memory/memory.limit_in_bytes", "memory.max"),
    ],
)
def test_the_default_budget_is_the_least_limit_on_our_cgroup_or_above(
    tmp_path, membership, limited, unlimited
):
    assert default_budget(tmp_path) > 512 << 20
    limits = {limited: "536870912", unlimited: "max", "stranger/memory.max": "1000"}
    files = {f"sys/fs/cgroup/{path}": text for path, text in limits.items()} | {
        "proc/self/cgroup": membership
    }
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text + "\n")
    assert default_budget(tmp_path) == 512 << 20


def enrol(brokers, name, experiment, units):
    template = orjson.dumps(assigned("%d", experiment=experiment))

    async def produce():
        async with Cluster(brokers).producer(max_batch_size=500_000) as producer:
            records = ((None, template % unit) for unit in units)
            await fill.send(producer, TopicPartition(f"{name}.assignments", 0), records)

    asyncio.run(produce())


def is_full(worker):
    return "memory budget" in probe(worker, "/readyz")


@pytest.mark.parametrize("way_out", ["raise the budget", "add a worker", "archive an experiment"])
def test_a_full_join_waits_and_then_resumes(brokers, name, start_worker, way_out):
    sizing = start_worker()
    enrol(brokers, name, "old", range(UNITS))
    wait_for(lambda: arm_of(sizing, "old").get("units") == UNITS)
    budget = str(int(metric(sizing, "process_resident_memory_bytes")) + ROOM_BYTES)
    assert sizing.stop() == 0

    worker, sent, newcomers = start_worker("", "--memory-budget", budget), 0, 0
    # A join that has stopped hands back its freed buffers, which can make room for a little more.
    while not (is_full(worker) and arm_of(worker).get("units", 0) < newcomers):
        assert sent < 10 * UNITS
        enrol(brokers, name, "old", range(UNITS + sent, UNITS + (sent := sent + 200_000)))
        wait_for(lambda: is_full(worker) or arm_of(worker, "old")["units"] == UNITS + sent)
        if is_full(worker):
            enrol(brokers, name, "e", range(newcomers, newcomers := newcomers + 1_000))
            wait_for(lambda: metric(worker, "events_total", fate="accepted") == sent + newcomers)
    assert probe(worker, "/livez") == "ok"
    assert metric(worker, "process_resident_memory_bytes") < int(budget)

    if way_out == "raise the budget":
        worker.kill()
        worker = start_worker("", "--memory-budget", "4GiB")
    elif way_out == "add a worker":
        start_worker("", "--memory-budget", budget)
    else:
        worker.config.write_text("[experiments.old]\narchived = true\n")
    wait_for(lambda: arm_of(worker).get("units") == newcomers and worker.is_ready())
    if way_out == "archive an experiment":
        wait_for(lambda: metric(worker, "state_facts") == newcomers)
        assert arm_of(worker, "old")["units"] >= UNITS
        # The join may have found room for what was waiting, just before the edit.
        wait_for(
            lambda: (
                get_snapshot(worker, "old")["incomplete"] or arm_of(worker, "old")["units"] == UNITS + sent
            )
        )
    else:
        wait_for(lambda: arm_of(worker, "old")["units"] == UNITS + sent)
    assert not get_snapshot(worker, "e")["incomplete"]
