"""How many snapshot reads one core answers, and what live viewers cost a worker's ingest."""

import asyncio
import re
import socket
import statistics
import time
from contextlib import closing, suppress
from typing import cast
from urllib.parse import urlencode, urlsplit

import click

from betastream.demo.worker import LocalWorker
from betastream.errors import BetastreamError
from load.harness.bench import Bench, benchmark
from load.harness.fill import Inputs
from load.harness.processes import cpu_s, ready
from load.harness.progress import following, middle_rate
from load.harness.workloads import experiment_name

CONNECTIONS = 32
READING_S = 5


@benchmark
@click.option("--units", type=click.IntRange(1), help="By default, the standard workload's full size.")
@click.option("--viewers", type=click.IntRange(1), default=200, help="The first of them never reads.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Runs of each, for the median.")
async def main(bench: Bench, units: int | None, viewers: int, repeats: int) -> None:
    """Time one worker on one core: ingest alone, ingest with viewers, and then snapshot reads."""
    ingest: dict[int, list[float]] = {0: [], viewers: []}
    reads = []
    async with bench.inputs("standard", units) as inputs:
        for _ in range(repeats):
            for audience, rates in ingest.items():
                await inputs.forget_progress()
                with bench.worker(inputs.topics.name, inputs.definitions) as worker:
                    rates.append(await _ingest_rate(bench, inputs, worker, audience))
                    print(f"{audience} viewers: {rates[-1]:,.0f} events/s; the counts are right", flush=True)
                    if not audience:
                        reads.append(await _read_rate(worker))
    alone, watched = map(statistics.median, ingest.values())
    print(f"\nMedians of {repeats}\n{statistics.median(reads):,.0f} snapshot reads a second")
    print(f"{viewers} viewers, one stalled, cost {1 - watched / alone:.1%} of {alone:,.0f} events a second")


async def _ingest_rate(bench: Bench, inputs: Inputs, worker: LocalWorker, viewers: int) -> float:
    experiments = [experiment_name(number) for number in range(inputs.workload.shape.experiments)]
    async with following(bench.cluster, inputs.topics.snapshots) as progress:
        watching: list[asyncio.Task[int | None]] = [
            asyncio.create_task(_watch(worker, experiments[viewer % len(experiments)]))
            for viewer in range(1, viewers)
        ]
        watching += [asyncio.create_task(_stall(worker, experiments))] if viewers else []
        await progress.begin(worker.check)
        await progress.reach(inputs.workload.expected(), worker.check)
    for task in watching:
        task.cancel()
    if 0 in await asyncio.gather(*watching):
        raise BetastreamError("a viewer was sent no snapshot: the run is too short")
    return middle_rate(progress.curve, inputs.workload.events)


def _request(path: str) -> bytes:
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()


async def _connect(
    worker: LocalWorker, path: str
) -> tuple[asyncio.StreamReader, asyncio.StreamWriter, bytes]:
    """Ask until the answer is 200, and give its headers too. A full client would be the bottleneck."""
    address = urlsplit(worker.url)
    while True:
        with suppress(ConnectionError):
            reader, writer = await asyncio.open_connection(address.hostname, address.port)
            writer.write(_request(path))
            headers = await reader.readuntil(b"\r\n\r\n")
            if headers.startswith(b"HTTP/1.1 200"):
                return reader, writer, headers
            writer.close()
        await asyncio.sleep(0.25)


async def _watch(worker: LocalWorker, experiment: str) -> int:
    """Read a stream until cancelled, and give the number of snapshots seen."""
    seen = 0
    with suppress(asyncio.CancelledError):
        reader, writer, _ = await _connect(worker, f"/api/stream?experiment={experiment}")
        with closing(writer):
            while received := await reader.read(1 << 20):
                seen += received.count(b"event: snapshot")
    return seen


async def _stall(worker: LocalWorker, experiments: list[str]) -> None:
    """Ask for every experiment and read nothing, so that the buffers soon fill."""
    with suppress(asyncio.CancelledError):
        _, writer, _ = await _connect(
            worker, "/api/stream?" + urlencode({"experiment": experiments}, doseq=True)
        )
        with closing(writer):
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            cast(asyncio.Transport, writer.transport).pause_reading()
            await asyncio.Event().wait()


async def _read_rate(worker: LocalWorker) -> float:
    """Whole snapshots, with no ETag, one at a time on each connection."""
    path = f"/api/experiments/{experiment_name(0)}"
    await ready(worker)
    began, spent_s = time.monotonic(), cpu_s(worker)

    async def read() -> int:
        reader, writer, headers = await _connect(worker, path)
        with closing(writer):
            replies = 0
            while time.monotonic() < began + READING_S:
                if not headers.startswith(b"HTTP/1.1 200"):
                    raise BetastreamError(f"a read was refused: {headers!r}")
                await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", headers)[0]))
                replies += 1
                writer.write(_request(path))
                headers = await reader.readuntil(b"\r\n\r\n")
        return replies

    replies = sum(await asyncio.gather(*(read() for _ in range(CONNECTIONS))))
    rate = replies / (time.monotonic() - began)
    print(f"{rate:,.0f} reads/s, {replies / (cpu_s(worker) - spent_s):,.0f} a CPU-second", flush=True)
    return rate


if __name__ == "__main__":
    main()
