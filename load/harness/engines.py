"""Times one run of betastream, or of the bare loop, over a workload."""

import asyncio
import shlex
import statistics
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from betastream.runtime.processes import Child
from load.harness import registry
from load.harness.bench import Bench
from load.harness.fill import Inputs
from load.harness.processes import cpu_s, peak_bytes, pinned, ready
from load.harness.progress import following, middle_rate
from load.harness.workloads import SETTLING_WINDOW_S

# The window, the default grace, and the second by which a window may close late.
_FIRST_CLOSE_S = SETTLING_WINDOW_S + 5 + 1


@dataclass(frozen=True)
class Run:
    rate: float
    """Events a second from 10% to 90% of the way. For a live workload, events a CPU-second."""
    start_s: float
    """From the launch to the first counts."""
    total_s: float
    """From the launch to the last counts."""
    peak_bytes: int | None = None
    overall_rate: float | None = None
    """Events a second from when the worker was ready to its last counts: a check on `rate`."""

    def __str__(self) -> str:
        memory = f", {self.peak_bytes / 2**30:.2f} GiB" if self.peak_bytes else ""
        times = f"first counts after {self.start_s:.1f} s, last after {self.total_s:.1f} s"
        overall = f" ({self.overall_rate:,.0f} from ready to the end)" if self.overall_rate else ""
        return f"{self.rate:,.0f} events/s{overall}, {times}{memory}"


def median(runs: Sequence[Run]) -> Run:
    return Run(
        statistics.median(run.rate for run in runs),
        statistics.median(run.start_s for run in runs),
        statistics.median(run.total_s for run in runs),
        max(run.peak_bytes or 0 for run in runs) or None,
        statistics.median(run.overall_rate or 0 for run in runs) or None,
    )


async def run_bare(bench: Bench, inputs: Inputs) -> Run:
    events, log = inputs.workload.events, bench.folder / "bare.log"
    command = [sys.executable, "-m", "load.harness.bare", bench.cluster.brokers, str(events), *inputs.names]
    began = time.time()
    with pinned("the bare loop", command, log, bench.core) as child:
        if await asyncio.to_thread(child.process.wait):
            child.check()
    lines = [line.split() for line in log.read_text().splitlines() if line[:1].isdigit()]
    curve = [(float(at), int(read)) for at, read in lines if int(read)]
    return Run(middle_rate(curve, events), curve[0][0] - began, curve[-1][0] - began)


async def run_betastream(
    bench: Bench, inputs: Inputs, arguments: Sequence[str] = (), profiler: str | None = None
) -> Run:
    """Run a worker with no state until its counts are right."""
    workload = inputs.workload
    expected, live_rate = workload.expected(), workload.shape.live_rate
    if live_rate:
        await inputs.create()
    await inputs.forget_progress()
    async with following(bench.cluster, inputs.topics.snapshots) as progress:
        began = time.time()
        with (
            ExitStack() as profiling,
            _definitions(inputs) as definitions,
            bench.worker(inputs.topics.name, definitions, arguments) as worker,
        ):
            ready_s = await ready(worker)
            if live_rate:
                feeding = asyncio.create_task(inputs.feed(live_rate))
            await progress.begin(worker.check)
            if profiler:
                profiling.enter_context(_profiling(bench, profiler, worker))
            steady_rate = await _steady_rate(inputs, worker, feeding) if live_rate else None
            await progress.reach(expected, worker.check)
            curve, peak = progress.curve, peak_bytes(worker)
    first_s, last_s = curve[0][0] - began, curve[-1][0] - began
    if steady_rate:
        return Run(steady_rate, first_s, last_s, peak)
    overall_rate = workload.events / (last_s - min(ready_s, first_s)) if last_s > first_s else None
    return Run(middle_rate(curve, workload.events), first_s, last_s, peak, overall_rate)


async def _steady_rate(inputs: Inputs, worker: Child, feeding: asyncio.Task[None]) -> float:
    """Events a CPU-second, from when windows begin to close until the feed ends."""
    await asyncio.wait([feeding], timeout=_FIRST_CLOSE_S)
    sent, spent_s = await inputs.sent(), cpu_s(worker)
    await feeding
    events = inputs.workload.events - sent
    return events / (cpu_s(worker) - spent_s) if events else float("nan")


@contextmanager
def _definitions(inputs: Inputs) -> Iterator[str]:
    """With a registry running, if they need one."""
    if not inputs.workload.shape.encoding:
        yield inputs.definitions
        return
    with registry.serving() as url:
        yield inputs.definitions + registry.sources(url, *inputs.names)


@contextmanager
def _profiling(bench: Bench, command: str, worker: Child) -> Iterator[None]:
    """Attach a profiler, which is to end by itself when the worker does."""
    words = shlex.split(command.replace("{pid}", str(worker.process.pid)))
    profiler = Child("the profiler", words, bench.folder / "profiler.log")
    try:
        yield
        if profiler.process.wait(60):
            profiler.check()
    finally:
        profiler.kill()
