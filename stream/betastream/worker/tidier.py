"""Decides when each of a worker's shards is swept of what it need no longer remember."""

from collections.abc import Collection

from betastream.join.retention import Sweep, unmatched
from betastream.worker.context import Context, acknowledged
from betastream.worker.control import Counting
from betastream.worker.holding import Holding
from betastream.worker.pacing import Allowance, now_ms


class Tidier:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._level, self._behind = Allowance(0.01, burst_s=0.015), Allowance(0.003, burst_s=0.001)
        self._stamp, self._stamped_ms = "", 0
        self._surveyed: dict[int, int] = {}
        """Unmatched outcomes by shard, the one surveyed longest ago first."""
        self._unswept: set[int] = set()
        """Shards not yet looked at under the present definitions, which need not wait their turn."""

    @property
    def unmatched(self) -> int:
        return sum(self._surveyed.values())

    async def announce(self, shards: Collection[int], stamp: str) -> None:
        """Tell every worker which definitions these shards have."""
        if stamp != self._stamp:
            self._stamp, self._stamped_ms = stamp, now_ms()
        self._unswept = set(shards)
        await acknowledged([await self._context.control.post(Counting(shard, stamp)) for shard in shards])

    async def tidy(self, holdings: dict[int, Holding], short_of_memory: bool) -> bool:
        """Returns whether any shard was swept."""
        known = {shard: count for shard, count in self._surveyed.items() if shard in holdings}
        self._surveyed = dict.fromkeys(holdings.keys() - known.keys(), 0) | known
        swept = False
        allowance = self._behind if self._context.is_behind and not short_of_memory else self._level
        for number in list(self._surveyed):
            holding = holdings[number]
            may_sweep = self._may_sweep(holding, short_of_memory)
            if not ((may_sweep and number in self._unswept) or allowance.available()):
                continue
            with allowance.spending():
                del self._surveyed[number]
                held = unmatched(holding.progress.shard)
                self._surveyed[number] = held.outcomes
                sweep = Sweep.of(holding.progress.shard, held) if may_sweep else None
            if may_sweep:
                self._unswept.discard(number)
            if sweep is not None and holding.worth_sweeping(sweep, short_of_memory):
                await holding.sweep(sweep)
                self._context.health.progress("the join")
                swept = True
        return swept

    def _may_sweep(self, holding: Holding, short_of_memory: bool) -> bool:
        """Forgetting cannot be undone.

        So every shard must have the same definitions, and this one must have taken in all that was sent
        before they came, unless it has no room to.
        """
        context, progress = self._context, holding.progress
        agreed = all(context.control.stamps.get(n) == self._stamp for n in range(context.manifest.shards))
        caught_up = (
            progress.position >= holding.reports_from and progress.clock.as_of_ms(0) >= self._stamped_ms
        )
        return agreed and (caught_up or short_of_memory)
