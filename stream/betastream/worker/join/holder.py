"""Answers questions about single units from this worker's shards, for the servers that assign arms."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection
from contextlib import suppress

from aiokafka.errors import KafkaError

from betastream.join.disk.run import Damaged
from betastream.join.explain import explain
from betastream.join.lookup import linked_ids, look_up
from betastream.join.shard import Shard
from betastream.render.explanation import render
from betastream.web.lookup.directory import shard_of_unit
from betastream.web.lookup.messages import Answer, Explain, Explained, Find, Found, Held, Owner, Question
from betastream.worker.context import Context, acknowledged
from betastream.worker.join.stage import Join
from betastream.worker.pacing import now_ms

MOST_CLAIMS = 200_000
"""Over all shards."""
# A claim lapses once its shard has read the inputs to this far past it, by when the assignment has come.
_CLAIM_MS = 10_000

_Claims = OrderedDict[tuple[bytes, str], tuple[Held, int]]


class Holder:
    """It outlives the stages, so that starting them again forgets no claim."""

    def __init__(self) -> None:
        self._join: Join | None = None
        self.shards = 0
        self._claims: defaultdict[int, _Claims] = defaultdict(OrderedDict)

    def attach(self, join: Join, context: Context) -> None:
        self._join, self._control, self.shards = join, context.control, context.manifest.shards

    def detach(self) -> None:
        self._join = None

    @property
    def assigned(self) -> Collection[int]:
        return self._join.assigned if self._join else ()

    async def announce(self, owners: list[Owner]) -> None:
        """The directory notices if this fails, and asks again."""
        if self._join:
            with suppress(KafkaError):
                await acknowledged([await self._control.post(owner) for owner in owners])

    def answer(self, question: Question) -> Answer:
        owned = self._join.owned(shard_of_unit(question.unit, self.shards)) if self._join else None
        if owned is None:
            return None
        shard = owned.progress.shard
        try:
            if isinstance(question, Explain):
                return _explained(shard, question)
            found = find(shard, self._claims[owned.number], MOST_CLAIMS // self.shards, question, now_ms())
        except Damaged:  # the join restores the shard when it next reads that file
            return None
        found.is_behind = not owned.has_caught_up
        return found


def find(shard: Shard, claims: _Claims, most_claims: int, question: Find, time_ms: int) -> Found:
    """Nothing is awaited between looking and claiming, which is why two requests at once get one arm."""
    while claims and (
        len(claims) > most_claims or next(iter(claims.values()))[1] + _CLAIM_MS < shard.clock_ms
    ):
        claims.popitem(last=False)
    known, found, missing = look_up(shard, question.unit), Found(), None
    for experiment in question.experiments:
        if has_left := known.has_left(experiment):
            found.left.append(experiment)
        if experiment in known.arms:
            found.arms[experiment] = Held(known.arms[experiment])
        elif claimed := claims.get((question.unit, experiment)):
            found.arms[experiment] = claimed[0]
        elif not has_left:
            missing = experiment
    if missing is not None:
        found.links = [other.tobytes() for other in linked_ids(shard, known)] if known.rows else []
        if question.claim and (question.has_tried_links or not found.links):
            claims[question.unit, missing] = question.claim, time_ms
    return found


def _explained(shard: Shard, question: Explain) -> Explained:
    found = explain(shard, question.experiment, question.name)
    return Explained(
        arm=found.enrolment.arm if found.enrolment else None,
        withdrawn=found.withdrawn,
        counts={metric: judgement.counts for metric, judgement in found.metrics.items()},
        text=render(question.experiment, question.name, found),
    )
