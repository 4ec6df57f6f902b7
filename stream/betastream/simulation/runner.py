"""Carries out a design's runs, on several cores if they are many. Each run has its own seed."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any

from betastream.simulation.run import Snapshot, run, until_verdict
from betastream.simulation.summary import Result, follow
from betastream.simulation.world import World

# Starting a process costs about as much as these many looks, and some 200 MiB.
_LOOKS_A_PROCESS, _MOST_PROCESSES = 400, 8


def one_run(world: World, looks: int, stop: bool, seed: int, number: int) -> tuple[Result, Snapshot]:
    """What it came to, and its last snapshot."""
    course = run(world, looks, [seed, number])
    seen = list(until_verdict(course) if stop else course)
    return follow(world, seen), seen[-1].snapshot


@contextmanager
def mapper(cores: int, looks: int) -> Iterator[Callable[..., Iterator[Any]]]:
    """Something like `map`, for work of about so many looks in all."""
    processes = min(cores, looks // _LOOKS_A_PROCESS, _MOST_PROCESSES)
    if processes < 2:
        yield map
        return
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        yield pool.map
    finally:
        pool.terminate_workers()


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and end with it even if it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            wait([parent.sentinel])
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
