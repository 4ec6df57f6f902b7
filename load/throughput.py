"""How many events a second one worker counts on one core, beside the bare loop."""

import shlex

import click

from load.harness.bench import Bench, benchmark
from load.harness.engines import median, run_bare, run_betastream
from load.harness.workloads import SHAPES


@benchmark
@click.option("--shape", "shapes", type=click.Choice([*SHAPES, "all"]), multiple=True, default=["standard"])
@click.option("--units", type=click.IntRange(1), help="By default, the shape's full size.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Runs of each, for the median.")
@click.option("--bare/--no-bare", default=True, help="Time the bare loop too.")
@click.option("--worker-options", default="", help="More options for `betastream run`.")
@click.option("--profiler", help="A command to attach, such as 'py-spy record -o run.svg --pid {pid}'.")
async def main(
    bench: Bench,
    shapes: tuple[str, ...],
    units: int | None,
    repeats: int,
    bare: bool,
    worker_options: str,
    profiler: str | None,
) -> None:
    """Time one worker on one core. A run counts only if its final counts are right."""
    summary = []
    for shape in SHAPES if "all" in shapes else shapes:
        ours, bares = [], []
        async with bench.inputs(shape, units) as inputs:
            live = inputs.workload.shape.live_rate
            print(f"{shape}: {inputs.workload.events:,} events", flush=True)
            for _ in range(repeats):
                if bare and not (live or inputs.workload.shape.encoding):
                    bares.append(await run_bare(bench, inputs))
                    print(f"  bare loop:  {bares[-1]}", flush=True)
                ours.append(await run_betastream(bench, inputs, shlex.split(worker_options), profiler))
                print(f"  betastream: {ours[-1]}; the counts are right", flush=True)
        line = f"{shape}{' (per CPU-second)' if live else ''}: {median(ours)}"
        if bares:
            bare_rate = median(bares).rate
            line += f"; {median(ours).rate / bare_rate:.2f} times the bare loop's {bare_rate:,.0f}"
        summary.append(line)
    print(f"\nMedians of {repeats}", *summary, sep="\n")


if __name__ == "__main__":
    main()
