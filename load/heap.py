"""The least heap at which Kafka Streams keeps nine tenths of its rate, and the memory that it then takes."""

import click

from betastream.errors import BetastreamError
from load.harness.bench import Bench, benchmark
from load.peers.catalogue import HEAP_MIB, PEERS
from load.peers.timing import run_peer


@benchmark
@click.option("--mib", type=click.IntRange(64), multiple=True, default=[1536, 1024, 768, 640, 512, 384])
@click.option("--rate", type=click.IntRange(1), help="Its rate with an ample heap, if that is known.")
async def main(bench: Bench, mib: tuple[int, ...], rate: float | None) -> None:
    """The standard workload on the hash store, with ever smaller heaps until one is too slow or fails."""
    async with bench.inputs("standard", None) as inputs:
        for size in [HEAP_MIB] * (rate is None) + sorted(mib, reverse=True):
            try:
                run = await run_peer(bench, inputs, PEERS["streams-hash"].with_heap(size))
            except BetastreamError as error:
                print(f"{size:,} MiB: failed: {error}")
                return
            rate = rate or run.rate
            print(f"{size:,} MiB: {run.rate / rate:.2f} of its rate; {run}", flush=True)
            if run.rate < 0.9 * rate:
                return


if __name__ == "__main__":
    main()
