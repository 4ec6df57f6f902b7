"""Gives a unit its arm: the one that it has, or else that of an id linked to it, or else a new draw.

The worker that holds a unit is the judge. A server sends its own draw along with the question, and the first
such claim stands until the assignment has come round through Kafka. So no two servers can disagree.
"""

import asyncio
import time
from typing import Literal, get_args

import msgspec
from xxhash import xxh3_128_digest

from betastream.client.draw import Choice
from betastream.web import metrics
from betastream.web.clients.logbook import Logbook, Logged
from betastream.web.clients.plans import Plan
from betastream.web.clients.visitor import Visitor
from betastream.web.lookup.directory import Directory
from betastream.web.lookup.messages import Find, Found, Held

Source = Literal["drawn", "kept", "linked", "served", "outside", "withdrawn"]

_GIVEN = {source: metrics.ASSIGNMENTS.labels(source) for source in get_args(Source)}
_NO_ANSWER = Found(is_behind=True)


class Given(msgspec.Struct, gc=False):
    arm: str
    source: Source
    probability: float | None = None
    split: str | None = None
    fallback: bool = False
    """It may have had another arm, which could not be looked up."""

    @property
    def takes_part(self) -> bool:
        return self.source in ("drawn", "kept", "linked")


class Assigner:
    def __init__(self, directory: Directory, logbook: Logbook) -> None:
        self._directory, self._logbook = directory, logbook

    async def assign(self, plan: Plan, visitor: Visitor) -> Given | None:
        """Enrols the unit if it is new. None where no arm has any weight."""
        if (served := plan.snapshot.allocation.serve) is not None:
            _GIVEN["served"].inc()
            return Given(served, "served")
        name, key = plan.experiment, visitor.unit.encode()
        unit, other = xxh3_128_digest(key), _others(visitor)
        fresh = plan.offer.choose(key)
        claim = _claim(fresh)
        own = await self._directory.ask(Find(unit, [name], None if other else claim)) or _NO_ANSWER
        held, is_unsure = own.arms.get(name), own.is_behind
        if held is None and name not in own.left and (other or own.links):
            linked, is_behind = await self._through_links([*own.links, *other], [name])
            held, is_unsure = linked.get(name), is_unsure or is_behind
            if own is not _NO_ANSWER and (claim := held or claim) and (other or not held):
                own = await self._find(Find(unit, [name], claim, has_tried_links=True))
                held = own.arms.get(name, held)
            if other and not held and claim:
                # The other id may ask next, before the link has come round.
                await self._find(Find(other[0], [name], Held(claim.arm, "linked")))
        given = _given(plan, key, held, name in own.left, is_unsure, fresh)
        if given is not None:
            self._log(name, visitor, given, held)
            _GIVEN[given.source].inc()
            if given.fallback:
                metrics.FALLBACKS.inc()
        return given

    async def preview(self, plans: list[Plan], visitor: Visitor) -> list[Given | None]:
        """What `assign` would give in each. Nothing is claimed or logged."""
        key = visitor.unit.encode()
        names = [plan.experiment for plan in plans if plan.snapshot.allocation.serve is None]
        own = await self._find(Find(xxh3_128_digest(key), names)) if names else Found()
        missing = [name for name in names if name not in own.arms]
        linked, is_behind = await self._through_links(
            [*own.links, *_others(visitor)] if missing else [], missing
        )
        arms, left, is_unsure = linked | own.arms, set(own.left), own.is_behind or is_behind
        previews = [
            Given(served, "served")
            if (served := plan.snapshot.allocation.serve) is not None
            else _given(plan, key, arms.get(plan.experiment), plan.experiment in left, is_unsure)
            for plan in plans
        ]
        if any(given and given.fallback for given in previews):
            metrics.FALLBACKS.inc()
        return previews

    async def _find(self, question: Find) -> Found:
        return await self._directory.ask(question) or _NO_ANSWER

    async def _through_links(self, ids: list[bytes], names: list[str]) -> tuple[dict[str, Held], bool]:
        """And whether any id could not be asked about. Of several arms, every server takes the same."""
        answers = await asyncio.gather(*(self._find(Find(id_, names)) for id_ in sorted(set(ids))))
        arms = {
            name: Held(held.arm, "linked")
            for answer in answers
            for name, held in answer.arms.items()
            if held.source != "linked"  # links are not followed further
        }
        return arms, any(answer.is_behind for answer in answers)

    def _log(self, experiment: str, visitor: Visitor, given: Given, held: Held | None) -> None:
        # An earlier claim is logged again, in case the server that made it has died with it unsent.
        draw = given if given.source == "drawn" else held if held and held.source == "drawn" else None
        if not given.takes_part or not (draw or visitor.same_as):
            return
        event = Logged(visitor.unit, time.time_ns() // 1_000_000, visitor.same_as)
        if draw:
            event.experiment, event.arm, event.group = experiment, draw.arm, visitor.group
            event.probability, event.split = draw.probability, draw.split
        self._logbook.put(event)


def _others(visitor: Visitor) -> list[bytes]:
    return [] if visitor.same_as is None else [xxh3_128_digest(visitor.same_as.encode())]


def _claim(choice: Choice | None) -> Held | None:
    return Held(choice.arm, "drawn", choice.probability, choice.split) if choice and choice.enrolled else None


def _given(
    plan: Plan, key: bytes, held: Held | None, has_left: bool, is_unsure: bool, fresh: Choice | None = None
) -> Given | None:
    choice = fresh if fresh and not held else plan.offer.choose(key, held.arm if held else None)
    if choice is None:
        return None
    fallback = is_unsure and held is None
    if has_left or not choice.enrolled:
        return Given(choice.arm, "withdrawn" if has_left else "outside", fallback=fallback)
    if held and held.source == "linked":
        # Even where its arm is closed and it gets another, the person is enrolled already.
        return Given(choice.arm, "linked")
    source: Source = "kept" if choice.probability is None else "drawn"
    return Given(choice.arm, source, choice.probability, choice.split, fallback)
