"""Each experiment's allocation, read from its snapshot when a client first needs it."""

import asyncio

import msgspec

from betastream.client.fallback import Snapshot
from betastream.client.offer import Offer
from betastream.web.replies import Refusal, await_or_refuse
from betastream.web.store import LatestSnapshots, Stored

_decode = msgspec.json.Decoder(Snapshot).decode


class Plan(msgspec.Struct, gc=False):
    experiment: str
    snapshot: Snapshot
    offer: Offer


class Plans:
    def __init__(self, store: LatestSnapshots, caught_up: asyncio.Event) -> None:
        self._store, self._caught_up = store, caught_up

    async def of(self, experiment: str, must_declare: bool = True) -> Plan:
        if not self._caught_up.is_set():
            await self._ready()
        stored = self._store.snapshots.get(experiment)
        if stored is None:
            raise Refusal(404, f"there is no experiment named {experiment[:300]!r}")
        if must_declare and not stored.declared:
            raise Refusal(404, f"the experiment {experiment!r} must declare its `arms` in the definitions")
        return _plan(stored)

    async def declared(self) -> list[Plan]:
        """Of all the experiments that declare their arms, by name."""
        await self._ready()
        plans = []
        for count, name in enumerate(sorted(self._store.declared), 1):
            if (stored := self._store.snapshots.get(name)) and stored.declared:
                plans.append(_plan(stored))
            if count % 100 == 0:
                await asyncio.sleep(0)  # the pipeline's turn
        return plans

    async def _ready(self) -> None:
        await await_or_refuse(self._caught_up, "waiting to read the snapshots")


def _plan(stored: Stored) -> Plan:
    if stored.plan is None:
        snapshot = _decode(stored.body())
        stored.plan = Plan(stored.experiment, snapshot, Offer(snapshot))
    plan: Plan = stored.plan
    return plan
