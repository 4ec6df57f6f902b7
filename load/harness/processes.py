"""Starts the processes under test, and reads what they cost."""

import asyncio
import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil

from betastream.demo.worker import LocalWorker
from betastream.errors import BetastreamError
from betastream.runtime.processes import Child


def reserve_core() -> int:
    """Keep one core for the engine under test: this process, and the broker that it starts, leave it."""
    engine, *others = sorted(os.sched_getaffinity(0), reverse=True)
    if not others:
        raise BetastreamError("a benchmark needs two cores: one for the engine, one for the broker")
    os.sched_setaffinity(0, others)
    return engine


@contextmanager
def _on_core(core: int) -> Iterator[None]:
    """A child that starts in this block stays on the core, with all its threads."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def pinned(title: str, command: Sequence[str], log: Path, core: int) -> Iterator[Child]:
    log.unlink(missing_ok=True)
    with _on_core(core):
        child = Child(title, command, log)
    try:
        yield child
    finally:
        child.kill()


@contextmanager
def pinned_worker(
    brokers: str, name: str, definitions: str, folder: Path, core: int, arguments: Sequence[str] = ()
) -> Iterator[LocalWorker]:
    config = folder / f"{name}.toml"
    config.write_text(definitions)
    with _on_core(core):
        worker = LocalWorker(brokers, name, config, folder / f"{name}.log", arguments)
    try:
        yield worker
    finally:
        worker.stop()


async def ready(worker: LocalWorker, most_s: float = 180) -> float:
    """Wait for /readyz to pass, and return the seconds that this took."""
    began = time.time()
    await asyncio.to_thread(worker.wait_until, worker.is_ready, most_s)
    return time.time() - began


class Team(list[LocalWorker]):
    def check(self) -> None:
        for worker in self:
            worker.check()

    async def balanced(self) -> None:
        """Wait until every worker is ready and holds shards."""
        for worker in self:
            await ready(worker)
        for worker in self:
            await asyncio.to_thread(worker.wait_until, partial(_holds_shards, worker))


def _holds_shards(worker: LocalWorker) -> bool:
    with build_opener(ProxyHandler({})).open(f"{worker.url}/metrics", timeout=30) as reply:
        return bool(re.search(rb"^betastream_shards [1-9]", reply.read(), re.MULTILINE)) and worker.is_ready()


def cpu_s(child: Child) -> float:
    times = psutil.Process(child.process.pid).cpu_times()
    return float(times.user + times.system)


def peak_bytes(child: Child) -> int:
    status = Path(f"/proc/{child.process.pid}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) << 10
