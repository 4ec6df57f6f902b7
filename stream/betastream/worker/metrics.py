"""The worker's Prometheus metrics. No label takes its values from events."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from betastream.worker.pacing import now_ms

STARTED_MS = now_ms()
disable_created_metrics()  # type: ignore[no-untyped-call]
REGISTRY = CollectorRegistry()
ProcessCollector(registry=REGISTRY)


def _counter(name: str, meaning: str, *labels: str) -> Counter:
    return Counter(name, meaning, labels, namespace="betastream", registry=REGISTRY)


def _gauge(name: str, meaning: str, *labels: str) -> Gauge:
    return Gauge(name, meaning, labels, namespace="betastream", registry=REGISTRY)


# Ingest
EVENTS = _counter(
    "events",
    "Events read, by kind (assignment, outcome, unknown) and fate (accepted, rejected, skipped, tombstone).",
    "kind",
    "fate",
)
DEAD_LETTERS = _counter("dead_letters", "Records sent to the dead-letter topic.", "reason")
LAG = _gauge("lag_records", "Records not yet read from this worker's partitions (ingest, join).", "stage")

# Join
FACTS = _counter("facts", "Events that reached the join, by fate (stored, repeated, forgotten).", "fate")
CLOCK_DELAY = _gauge("clock_delay_seconds", "How far the slowest shard's clock is behind the wall clock.")
UNMATCHED = _gauge("unmatched_outcomes", "Outcomes held for an assignment that has not come.")
STATE_FACTS = _gauge("state_facts", "Facts held, in memory or on disk.")
STATE_BYTES = _gauge("state_bytes", "Memory that those facts take.")
DISK_BYTES = _gauge("disk_bytes", "Disk that the files of units take.")
DISK_FREE = _gauge("disk_free_bytes", "Room left on the disk that holds --data.")
DISK_FILES = _gauge("disk_files", "Files of units, each of which is asked about every new unit.")
DISK_FAULTS = _counter(
    "disk_faults", "Writes that failed, and shards restored again for a damaged file.", "kind"
)
RECOUNTING = _gauge(
    "recounting_experiments", "Experiments whose snapshots wait for a recount of units on disk."
)
MEMORY_BUDGET = _gauge("memory_budget_bytes", "The resident memory that the worker keeps under.")
SHARDS = _gauge("shards", "Shards that this worker has restored.")
RECOVERY = _gauge("recovery_seconds", "How long the latest restore of shards took.")

# Posterior. Each experiment is on one worker, so these add up over workers.
UNITS = _gauge("units", "Units of all experiments, counted once for each metric.")
PENDING = _gauge("pending_units", "Units whose window is open and whose result does not count yet.")
MISSING = _gauge("missing_units", "Units whose window closed with no outcome.")
LATE = _gauge("late_units", "Units whose outcome is dated after their window.")
EXPERIMENTS = _gauge("experiments", "Experiments that this worker publishes.")
WARNINGS = _gauge("check_warnings", "Experiments whose check is in the warning state.", "check")
SNAPSHOTS = _counter("snapshots", "Snapshots published.")
WEBHOOKS = _counter(
    "webhooks", "Posts to webhooks (delivered, failed), and notices given up (dropped).", "fate"
)
SNAPSHOT_LATENCY = Histogram(
    "betastream_snapshot_latency_seconds",
    "From reading an event to publishing a snapshot that holds it.",
    buckets=(0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60),
    registry=REGISTRY,
)

DEFINITIONS_VALID = _gauge("definitions_valid", "0 while the latest edit of the definitions is refused.")
READY = _gauge("ready", "1 while /readyz passes.")
