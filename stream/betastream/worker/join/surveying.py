"""Takes a census of each shard in turn, for its next report to carry."""

import asyncio

from betastream.join.census import Sample, take_census
from betastream.model.census import Census, joined, merged
from betastream.worker.context import Context
from betastream.worker.join.owned_shard import OwnedShard
from betastream.worker.pacing import Allowance

_SAMPLE = Sample(rows=1_024, pages=32)


class Surveying:
    def __init__(self, context: Context) -> None:
        self._context, self._allowance = context, Allowance(context.pacing.censuses)
        self._taken_at_s: dict[int, float] = {}

    async def take_if_due(self, shards: dict[int, OwnedShard], now_s: float) -> None:
        """None is taken during a backlog, whose outcomes it would have to leave out."""
        if self._context.workload().is_behind:
            return
        for number in sorted(shards, key=lambda number: self._taken_at_s.setdefault(number, 0)):
            is_due = now_s - self._taken_at_s[number] >= self._context.pacing.census_s
            if (
                is_due
                and not shards[number].progress.shard.is_recounting
                and self._allowance.available(now_s)
            ):
                with self._allowance.spending():
                    shards[number].reporter.enclose(self._census(shards[number]))
                self._taken_at_s[number] = now_s
                await asyncio.sleep(0)

    def _census(self, owned: OwnedShard) -> Census:
        shard = owned.progress.shard
        cells, read_to_s = take_census(shard, _SAMPLE), owned.progress.clock.as_of_ms(0) // 1000
        if owned.number == 0:  # dead letters belong to no shard
            held_from_s = read_to_s - shard.definitions.hold_ms // 1000
            rejected = joined([each.held(held_from_s) for each in self._context.control.rejected.values()])
            cells = joined([cells, merged(rejected, rejected["time_s"].max(initial=0))])
        return Census(read_to_s, cells.tobytes())
