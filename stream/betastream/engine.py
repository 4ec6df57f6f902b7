"""The join and the posterior wired together with no broker, for `replay`, `simulate` and the demo."""

from typing import Any

import numpy as np

from betastream.decode.names import Names
from betastream.definitions.model import Definitions
from betastream.join.cells.reporter import Reporter
from betastream.join.census import Sample, take_census
from betastream.join.counting import REPEATED
from betastream.join.disk.run import Unwritable
from betastream.join.explain import Explanation, explain
from betastream.join.shard import Room, Shard
from betastream.model.census import Cells, Census, joined, merged
from betastream.model.facts import Block, are_linked, hash_units
from betastream.model.routing import route, shard_of
from betastream.posterior.ledger import Ledger, omits, weights_of

_SAMPLE = Sample(rows=50_000, pages=512)


class Engine:
    """Counts every fact that it is given, whatever its date, and forgets none.

    Units that do not fit in `room` go to temporary files, which have no name and end with the process.
    """

    def __init__(
        self, definitions: Definitions, names: Names | None = None, shards: int = 1, room: Room | None = None
    ) -> None:
        self.repeated = 0
        """Facts that changed nothing: copies, and later assignments to the same arm."""
        self._definitions, self._names = definitions, names
        self._shards = [Shard(definitions, room=room) for _ in range(shards)]
        self._reporters = [Reporter(shard, number, 1) for number, shard in enumerate(self._shards)]
        self._ledger = Ledger(definitions, shards)
        self._stamp = definitions.stamp()
        self._weights: dict[str, dict[str, float]] = {}
        self._version = 0

    def add(self, block: Block) -> None:
        try:
            waiting = [block]
            while waiting:
                for shard, part in route(waiting.pop(), len(self._shards)):
                    is_repeat = self._shards[shard].add(part, waiting) == REPEATED
                    self.repeated += int(np.count_nonzero(~are_linked(part.facts)[is_repeat]))
        except Unwritable as error:
            raise Unwritable(f"{error}. Set TMPDIR to a folder with more room") from error

    def advance(self, as_of_ms: int) -> None:
        for shard in self._shards:
            shard.advance(as_of_ms)

    def survey(self, rejected: Cells) -> None:
        """Have later snapshots check for unmatched outcomes. Call it once all the input has been added."""
        for shard, reporter in zip(self._shards, self._reporters, strict=True):
            cells = joined([take_census(shard, _SAMPLE, has_read_all=True), rejected])
            reporter.enclose(Census(1 << 32, merged(cells, cells["time_s"].max(initial=0)).tobytes()))
            rejected = rejected[:0]

    def snapshots(self) -> list[dict[str, Any]]:
        """One for each experiment that is declared or has a unit, sorted by name."""
        self._version += 1
        for reporter in self._reporters:
            self._ledger.take(*reporter.report(self._version, self._stamp))
        return [
            self._snapshot(name) for name in sorted({*self._ledger.counted, *self._definitions.experiments})
        ]

    @property
    def unmatched(self) -> int:
        """Outcomes that match no enrolment."""
        return sum(shard.unmatched.outcomes for shard in self._shards)

    def explain(self, experiment: str, unit: str) -> Explanation:
        return explain(
            self._shards[shard_of(hash_units([unit])[:, 0], len(self._shards))[0]], experiment, unit
        )

    def _snapshot(self, name: str) -> dict[str, Any]:
        body = self._ledger.body(name, self._weights.get(name))
        self._weights[name] = weights_of(body, self._weights.get(name))
        incomplete = omits(body) or (self._names is not None and self._names.incomplete(name))
        return self._ledger.head(name, self._version, incomplete) | body
