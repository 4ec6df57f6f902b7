"""The time from kill -9 of one of two workers to fresh snapshots."""

import asyncio
import time
from dataclasses import replace
from datetime import datetime

import click

from betastream.errors import BetastreamError
from load.harness.bench import Bench, benchmark
from load.harness.progress import Snapshot, following

# With no grace, `as_of` is the time up to which every shard has read the inputs.
_DEFINITIONS = '[defaults]\ngrace = "0s"\n'
_RATE = 10_000
_LIVE_UNITS = 150_000
_PATIENCE_S = 120


@benchmark
@click.option("--units", type=click.IntRange(1_000), default=1_000_000, help="Stored before the kill.")
async def main(bench: Bench, units: int) -> None:
    """Kill one of two workers under load, and wait until every snapshot is dated after the kill."""
    as_of: dict[str, float] = {}

    def note(snapshot: Snapshot) -> None:
        if snapshot["as_of"]:
            as_of[snapshot["experiment"]] = datetime.fromisoformat(snapshot["as_of"]).timestamp()

    async with (
        bench.inputs("standard", units + _LIVE_UNITS, fill=False) as inputs,
        following(bench.cluster, inputs.topics.snapshots) as progress,
        bench.team(inputs.topics.name, _DEFINITIONS, 2) as team,
    ):
        progress.listeners.append(note)
        stored, live = inputs.workload[:units], inputs.workload[units:]
        await replace(inputs, workload=stored).feed()
        await progress.reach(stored.expected(), team.check)
        feeding = asyncio.create_task(replace(inputs, workload=live).feed(_RATE))
        await asyncio.sleep(3)
        team.pop().kill()
        killed = time.time()
        while min(as_of.values(), default=0) <= killed:
            team.check()
            if time.time() > killed + _PATIENCE_S:
                raise BetastreamError(f"the snapshots were still stale {_PATIENCE_S} s after the kill")
            await asyncio.sleep(0.05)
        stale_s = time.time() - killed
        print(f"fresh snapshots {stale_s:.1f} s after kill -9, with {stored.events:,} events stored")
        await feeding
        await progress.reach(inputs.workload.expected(), team.check)
        print("the counts are right")


if __name__ == "__main__":
    main()
