"""betastream beside Kafka Streams on RocksDB, with about the same memory each."""

import click

from load.harness.bench import Bench, benchmark
from load.harness.engines import run_betastream
from load.peers.catalogue import PEERS
from load.peers.timing import run_peer


@benchmark
@click.option("--units", type=click.IntRange(1), default=6_000_000)
@click.option(
    "--mib", type=click.IntRange(512), default=768, help="Our budget. The JVM's heap is half of it."
)
async def main(bench: Bench, units: int, mib: int) -> None:
    """The standard workload. RocksDB's own memory is not capped, so compare the peaks that are printed."""
    peer = PEERS["streams-rocksdb"].with_heap(mib // 2)
    async with bench.inputs("standard", units) as inputs:
        print(f"{inputs.workload.events:,} events", flush=True)
        arguments = ["--memory-budget", f"{mib}MiB", "--data", str(bench.folder / "data")]
        print(f"betastream: {(ours := await run_betastream(bench, inputs, arguments))}", flush=True)
        print(f"{peer.title}: {(theirs := await run_peer(bench, inputs, peer))}")
    print(f"betastream is {ours.rate / theirs.rate:.1f} times as fast")


if __name__ == "__main__":
    main()
