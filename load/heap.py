"""The least heap at which Kafka Streams keeps nine tenths of its rate, and the memory that it then takes."""

import asyncio

import click

from betastream.errors import BetastreamError
from load.harness.bench import Bench, benchmark
from load.peers.catalogue import HEAP_MIB, PEERS
from load.peers.timing import run_peer

_START_S = 20


@benchmark
@click.option("--mib", type=click.IntRange(64), multiple=True, default=[1536, 1024, 800, 640])
@click.option("--rate", type=click.IntRange(1), help="Its rate with an ample heap, if that is known.")
async def main(bench: Bench, mib: tuple[int, ...], rate: float | None) -> None:
    """The standard workload on the hash store, with ever smaller heaps until one is too slow or fails."""
    async with bench.inputs("standard", None) as inputs:
        for size in [HEAP_MIB] * (rate is None) + sorted(mib, reverse=True):
            try:
                # Short of heap, a JVM crawls for a long time before it fails.
                async with asyncio.timeout(rate and _START_S + inputs.workload.events / (0.8 * rate)):
                    run = await run_peer(bench, inputs, PEERS["streams-hash"].with_heap(size))
            except TimeoutError:
                print(f"{size:,} MiB: far too slow")
                return
            except BetastreamError as error:
                print(f"{size:,} MiB: failed: {error}")
                return
            rate = rate or run.rate
            print(f"{size:,} MiB: {run.rate / rate:.2f} of its rate; {run}", flush=True)
            if run.rate < 0.9 * rate:
                return


if __name__ == "__main__":
    main()
