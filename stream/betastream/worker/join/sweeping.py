"""Decides when each of a worker's shards is swept of what it need no longer remember."""

import asyncio
import logging
from collections.abc import Collection

from betastream.definitions.model import Definitions
from betastream.join.retention.sweep import Sweep
from betastream.worker.cluster.control import Counting
from betastream.worker.context import Context, acknowledged
from betastream.worker.join.forgetting import Retention, Spans, restrained
from betastream.worker.join.owned_shard import OwnedShard
from betastream.worker.pacing import Allowance, now_ms

log = logging.getLogger(__name__)

_NAMED_IN_LOG = 5


class Sweeping:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._level, self._behind = (
            Allowance(context.pacing.surveys),
            Allowance(context.pacing.surveys_behind),
        )
        self._stamp, self._unsettled_ms = "", 0
        """The latter is when the definitions last changed, or ingest was last about to go back."""
        self._given = self._allowed = context.definitions
        self._wanted = self._in_force = Spans.of(self._given)
        self._surveyed: dict[int, int] = {}
        """Unmatched outcomes by shard, the one surveyed longest ago first."""
        self._unswept: set[int] = set()
        """Shards not yet looked at under the present definitions, which need not wait their turn."""

    @property
    def unmatched(self) -> int:
        return sum(self._surveyed.values())

    def allowed(self, definitions: Definitions) -> Definitions:
        """The definitions for the shards to go by. It is the same object until something changes."""
        retention = self._context.control.retention
        in_force = self._in_force if retention is None else retention.spans
        if definitions is not self._given or in_force != self._in_force:
            self._given, self._wanted, self._in_force = definitions, Spans.of(definitions), in_force
            self._allowed = definitions
            if sooner := self._wanted.sooner_than(in_force):
                self._allowed = restrained(definitions, in_force)
                log.warning(
                    "these definitions would forget sooner, so forgetting waits an hour for: %s. "
                    "If that is a mistake, put it right before then",
                    ", ".join(sooner[:_NAMED_IN_LOG]) + ", and more" * (len(sooner) > _NAMED_IN_LOG),
                )
        return self._allowed

    async def announce(self, shards: Collection[int], stamp: str) -> None:
        """Tell every worker which definitions these shards have."""
        if stamp != self._stamp:
            self._stamp, self._unsettled_ms = stamp, now_ms()
        self._unswept = set(shards)
        await acknowledged([await self._context.control.post(Counting(shard, stamp)) for shard in shards])

    async def sweep_if_due(self, shards: dict[int, OwnedShard], now_s: float, short_of_memory: bool) -> None:
        """One shard at a time. A sweep that is soon done is waited for, so that the next may follow."""
        await self._review(shards, now_ms())
        known = {shard: count for shard, count in self._surveyed.items() if shard in shards}
        self._surveyed = dict.fromkeys(shards.keys() - known.keys(), 0) | known
        is_behind = self._context.workload().is_behind
        allowance = self._behind if is_behind and not short_of_memory else self._level
        for number in list(self._surveyed):
            owned = shards[number]
            may_sweep = self._is_agreed and (self._is_caught_up(owned) or short_of_memory)
            may_sweep &= not (owned.progress.shard.is_recounting or owned.sweeping)
            may_sweep &= all(each.sweeping.done() for each in shards.values() if each.sweeping)
            if not ((may_sweep and number in self._unswept) or allowance.available(now_s)):
                continue
            with allowance.spending():
                del self._surveyed[number]
                held = owned.progress.shard.unmatched
                self._surveyed[number] = held.outcomes
                sweep = Sweep.of(owned.progress.shard, held) if may_sweep else None
            if may_sweep:
                self._unswept.discard(number)
            if sweep is not None and owned.worth_sweeping(sweep, now_s, short_of_memory):
                if not self._is_caught_up(owned):
                    await self._lose(sweep.archives)
                await asyncio.wait([owned.begin_sweep(sweep)], timeout=self._context.pacing.sweep_wait_s)
            await asyncio.sleep(0)

    async def _review(self, shards: dict[int, OwnedShard], time_ms: int) -> None:
        context, control = self._context, self._context.control
        if any(control.may_read_again(each.progress.clock.partitions, time_ms) for each in shards.values()):
            self._unsettled_ms = time_ms
        if control.retention is None:
            await control.tell(Retention(self._in_force), context.reader)
        elif shards and self._is_agreed:
            reviewed = control.retention.reviewed(self._wanted, time_ms)
            if reviewed != control.retention:
                await control.tell(reviewed, context.reader)

    async def _lose(self, experiments: list[str]) -> None:
        """Archiving them now drops whatever of theirs is still waiting."""
        self._context.names.lose(experiments)
        await acknowledged(await self._context.control.share_names(now_ms()))

    @property
    def _is_agreed(self) -> bool:
        """Forgetting cannot be undone, so every shard must have the same definitions."""
        context = self._context
        return all(context.control.stamps.get(n) == self._stamp for n in range(context.manifest.shards))

    def _is_caught_up(self, owned: OwnedShard) -> bool:
        """Whether it has taken in all that was sent before those came, and all that was read again."""
        progress = owned.progress
        return progress.position >= owned.reports_from and progress.clock.as_of_ms(0) >= self._unsettled_ms
