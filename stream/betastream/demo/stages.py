"""What counts the shop's events: a Kafka and a worker of our own, or the same cores in this process."""

import tempfile
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import orjson

from betastream.client.allocator import Allocator
from betastream.demo.shop import DEFINITIONS, EXPERIMENT
from betastream.demo.worker import LocalWorker
from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.local import local_kafka
from betastream.kafka.local.java import KAFKA_VERSION, java
from betastream.runtime.processes import is_free
from betastream.web.options import DEFAULT_PORT


@dataclass(frozen=True)
class Stage:
    allocator: Allocator
    snapshot: Callable[[], dict[str, Any]]
    url: str | None = None
    """The worker's, if there is one."""


@contextmanager
def on_kafka(say: Callable[[str], None]) -> Iterator[Stage]:
    name = f"demo-{uuid.uuid4().hex[:8]}"
    with ExitStack() as stack:
        say(f"Starting Apache Kafka {KAFKA_VERSION} on {java()}")
        kafka = stack.enter_context(local_kafka())
        say(f"Starting a worker: betastream run --brokers {kafka.brokers} --name {name}")
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="betastream-demo-"))
        log, port = Path(scratch, "worker.log"), DEFAULT_PORT if is_free(DEFAULT_PORT) else None
        worker = LocalWorker(
            kafka.brokers, name, DEFINITIONS, log, ["--shards", "2"], {"TMPDIR": scratch}, port
        )
        stack.callback(worker.kill)
        worker.wait_until(worker.is_ready)
        # Given a Cluster, it ignores the credentials of a real one that the shell may hold.
        allocator = Allocator(Cluster(kafka.brokers), name=name)
        stack.callback(allocator.close, timeout_s=1)
        path = f"/api/experiments/{EXPERIMENT}"
        worker.wait_until(lambda: allocator.wait_for(EXPERIMENT, timeout_s=0) and bool(worker.get(path)))

        def snapshot() -> dict[str, Any]:
            kafka.check()
            worker.check()
            if not (body := worker.get(path)):
                raise BetastreamError("the worker stopped answering")
            return dict(orjson.loads(body))

        yield Stage(allocator, snapshot, worker.url)


@contextmanager
def in_process() -> Iterator[Stage]:
    from betastream.decode.fields.columns import build_block
    from betastream.decode.names import Names
    from betastream.definitions.mapping import Kind
    from betastream.definitions.reader import load_definitions
    from betastream.engine import Engine

    definitions = load_definitions(DEFINITIONS)
    names = Names(definitions)
    engine = Engine(definitions, names)
    logged: SimpleQueue[tuple[Kind, list[dict[str, Any]]]] = SimpleQueue()

    def sink(assignments: list[dict[str, Any]], outcomes: list[dict[str, Any]]) -> None:
        logged.put(("assignment", assignments))
        logged.put(("outcome", outcomes))

    def snapshot() -> dict[str, Any]:
        allocator.flush()
        now_ms = time.time_ns() // 1_000_000
        while not logged.empty():
            kind, events = logged.get()
            if events:
                columns = {field: [event[field] for event in events] for field in events[0]}
                engine.add(build_block(kind, columns, lambda _: now_ms, now_ms, names)[0])
        engine.advance(now_ms - definitions.grace_ms)
        (latest,) = engine.snapshots()
        allocator.update(latest)
        return latest

    with Allocator(sink=sink) as allocator:
        snapshot()
        yield Stage(allocator, snapshot)
