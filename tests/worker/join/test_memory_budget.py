"""Near its budget a worker sends units to disk. If that is full it says so, and waits."""

import asyncio
import os
import resource
import shutil
from contextlib import suppress

import orjson
import pytest
from aiokafka import TopicPartition

from betastream.kafka.connect.cluster import Cluster
from betastream.worker.join.memory import default_budget
from load.harness import fill
from tests.support import get_snapshot, wait_for
from tests.worker.steps import arm_of, assigned, metric, probe

UNITS = 2_000_000
ROOM_BYTES = 170 << 20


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


def test_more_units_than_the_budget_holds_are_counted_whatever_befalls_the_disk(
    brokers, name, start_worker, tmp_path
):
    sizing, data = start_worker(), tmp_path / "data"
    budget = int(metric(sizing, "process_resident_memory_bytes")) + ROOM_BYTES
    assert sizing.stop() == 0

    def start(config=""):
        return start_worker(config, f"--memory-budget={budget}", f"--data={data}")

    def has_counted(units):
        return metric(worker, "state_facts") == arm_of(worker).get("units") == units and worker.is_ready()

    worker = start()
    usual = resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (100_000, usual[1]))
    enrol(brokers, name, "e", range(UNITS))
    wait_for(lambda: "cannot be written to disk: File too large" in probe(worker, "/readyz"))
    assert probe(worker, "/livez") == "ok"
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, usual)
    wait_for(lambda: has_counted(UNITS))
    assert metric(worker, "process_resident_memory_bytes") < budget
    assert metric(worker, "disk_bytes") > 20 * UNITS

    assert worker.stop() == 0
    files = set(data.glob("*/*.run"))
    worker = start('[experiments.e]\nwindow = "3650d"\n')
    wait_for(lambda: arm_of(worker).get("pending") == UNITS)
    assert files & set(data.glob("*/*.run"))

    for path in data.glob("*/*.run"):
        with suppress(FileNotFoundError):
            os.truncate(path, 1_000)
    enrol(brokers, name, "e", range(UNITS - 500_000, UNITS + 1))
    enrol(brokers, name, "e", range(10_000))
    wait_for(lambda: metric(worker, "disk_faults_total", kind="damaged") and has_counted(UNITS + 1))

    worker.kill()
    shutil.rmtree(data)
    worker = start("[experiments.e]\narchived = true\n")
    wait_for(lambda: get_snapshot(worker, "e")["archived"] and not list(data.glob("*/*")))
    assert arm_of(worker)["units"] == UNITS + 1


def test_a_worker_that_starts_on_a_full_disk_says_so_and_goes_on_once_there_is_room(start_worker):
    worker = start_worker(wait=False)
    usual = resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    wait_for(lambda: worker.check() or "once there is room" in probe(worker, "/readyz"))
    assert probe(worker, "/livez") == "ok"
    resource.prlimit(worker.process.pid, resource.RLIMIT_FSIZE, usual)
    worker.wait_until(worker.is_ready)


def test_a_budget_too_small_for_the_worker_itself_stops_the_join_and_says_so(start_worker):
    worker = start_worker("", "--memory-budget=100MiB", wait=False)
    wait_for(lambda: "Raise --memory-budget" in probe(worker, "/readyz"))
    assert probe(worker, "/livez") == "ok"
