"""betastream beside its peers and the bare loop: the same topics, one core each, counts checked."""

import math
from collections import defaultdict
from pathlib import Path

import click

from betastream.errors import BetastreamError
from load.harness.bench import Bench, benchmark
from load.harness.chart import bar_chart
from load.harness.engines import Run, median, run_bare, run_betastream
from load.harness.fill import Inputs
from load.peers.catalogue import PEERS
from load.peers.timing import run_peer

_TITLES = {"betastream": "betastream", "bare": "The bare loop"} | {
    key: peer.title for key, peer in PEERS.items()
}


@benchmark
@click.option("--only", type=click.Choice(list(_TITLES)), multiple=True, help="By default, all of them.")
@click.option("--units", type=click.IntRange(1), help="By default, 3 million.")
@click.option("--repeats", type=click.IntRange(1), default=3, help="Rounds, for the median.")
@click.option("--once", type=click.Choice(list(_TITLES)), multiple=True, help="Run in the first round only.")
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), default="docs/throughput.svg")
async def main(
    bench: Bench, only: tuple[str, ...], once: tuple[str, ...], units: int | None, repeats: int, chart: Path
) -> None:
    """Run the standard workload through each engine, print a table and draw a chart."""
    runs: defaultdict[str, list[Run]] = defaultdict(list)
    failed = set()
    async with bench.inputs("standard", units) as inputs:
        events = inputs.workload.events
        print(f"standard: {events:,} events", flush=True)
        # In rounds, so that a slow spell of the machine falls on all alike.
        for round_ in range(repeats):
            for engine in only or _TITLES:
                if engine in failed or (round_ and engine in once):
                    continue
                try:
                    runs[engine].append(await _run(bench, inputs, engine))
                    print(f"  {_TITLES[engine]}: {runs[engine][-1]}", flush=True)
                except BetastreamError as error:
                    failed.add(engine)
                    print(f"  {_TITLES[engine]}: FAILED: {error}", flush=True)
    sound = {engine: results for engine, results in runs.items() if engine not in failed}
    print(_table(sound, len(inputs.workload)))
    if failed:
        raise BetastreamError(f"no chart is drawn, because these failed: {', '.join(sorted(failed))}")
    rates = {_TITLES[engine]: median(results).rate for engine, results in sound.items()}
    if any(map(math.isnan, rates.values())):
        raise BetastreamError("a run was too short to time: raise --units")
    chart.write_text(bar_chart(f"Events a second on one core, over {events:,} events", rates, "betastream"))


async def _run(bench: Bench, inputs: Inputs, engine: str) -> Run:
    if engine in PEERS:
        return await run_peer(bench, inputs, PEERS[engine])
    return await (run_bare if engine == "bare" else run_betastream)(bench, inputs)


def _table(runs: dict[str, list[Run]], units: int) -> str:
    lines = [
        "",
        "| Engine | Events/s | betastream is | Memory | First counts | Runs |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    ours = median(runs["betastream"]).rate if "betastream" in runs else None
    for engine, results in sorted(runs.items(), key=lambda item: -median(item[1]).rate):
        run, most = median(results), PEERS[engine].most_units if engine in PEERS else None
        cells = [
            _TITLES[engine] + (f" (last {most / units:.0%} of the units)" if most and most < units else ""),
            f"{run.rate:,.0f}",
            f"{ours / run.rate:.2f}x" if ours else "",
            f"{run.peak_bytes / 2**30:.2f} GiB" if run.peak_bytes else "",
            f"{run.start_s:.1f} s",
            str(len(results)),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    main()
