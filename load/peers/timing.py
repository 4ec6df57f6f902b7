"""Times one run of a peer over the standard workload."""

import secrets
import tempfile
import time

import orjson
from aiokafka import TopicPartition

from load.harness import admin
from load.harness.bench import Bench
from load.harness.engines import Run
from load.harness.fill import FILL_UNITS, Inputs
from load.harness.processes import peak_bytes, pinned
from load.harness.progress import Snapshot, following, middle_rate
from load.harness.workloads import PARTITIONS
from load.peers.catalogue import Peer


async def run_peer(bench: Bench, inputs: Inputs, peer: Peer) -> Run:
    cluster, topics, whole = bench.cluster, inputs.topics, inputs.workload
    skipped = max(0, len(whole) - (peer.most_units or len(whole))) // FILL_UNITS * FILL_UNITS
    workload = whole[skipped:]
    group = f"{topics.name}.peer-{secrets.token_hex(4)}"
    offsets = {}
    for partition in range(PARTITIONS):
        before = whole[partition:skipped:PARTITIONS]
        offsets[TopicPartition(topics.assignments, partition)] = before.assignments
        offsets[TopicPartition(topics.outcomes, partition)] = before.outcomes
    await admin.set_offsets(cluster, group, offsets)
    # The broker dates these records, since a peer may give them the time of an input.
    await admin.create(cluster, [f"{group}-counts"], 1, {"message.timestamp.type": "LogAppendTime"})
    try:
        with tempfile.TemporaryDirectory(prefix="betastream-peer-") as folder:
            command = [*peer.fetch(), cluster.brokers, topics.name, group, folder, *peer.options]
            async with following(cluster, f"{group}-counts", decode=_as_snapshot) as progress:
                began = time.time()
                with pinned(peer.title, command, bench.folder / "peer.log", bench.core) as child:
                    await progress.reach(workload.expected(), child.check)
                    peak = peak_bytes(child)
    finally:
        await admin.delete(cluster, topics.name, keep=inputs.names)
        # Quix puts its own prefix first.
        await admin.delete(cluster, f"changelog__{topics.name}")
    curve = progress.curve
    return Run(middle_rate(curve, workload.events), curve[0][0] - began, curve[-1][0] - began, peak)


def _as_snapshot(value: bytes | None) -> Snapshot:
    """A peer's row, in the shape of a snapshot. A tombstone takes a row back."""
    rows = [orjson.loads(value)] if value else []
    experiment = rows[0]["experiment"] if rows else ""
    return {"experiment": experiment, "version": 0, "arms": rows, "metrics": {"default": {"arms": rows}}}
