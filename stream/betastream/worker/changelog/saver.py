"""Gathers a shard's new facts, and writes them to its changelog when it is told to."""

from betastream.join.saving import repeats_mark, stored_facts
from betastream.model.facts import Block
from betastream.model.routing import concatenate, select
from betastream.worker.changelog.recovery import Progress
from betastream.worker.changelog.saves import CHECKPOINT, Head, Writer

_BLOCK_FACTS = 10_000
# A save with fewer facts is rewritten with the next, so that a trickle leaves few records.
_SMALL_SAVE_FACTS = 200
_MOST_SAVES = 2_000


class Saver:
    def __init__(self, writer: Writer, progress: Progress) -> None:
        self._writer, self._progress = writer, progress
        self._start = self._saved_to = progress.position
        self._blocks: list[Block] = []
        self.unsaved_facts = 0

    def add(self, new: Block) -> None:
        self._blocks.append(new)
        self.unsaved_facts += len(new.facts)

    async def save(self) -> bool:
        """Returns whether there was anything to save."""
        end = self._progress.position
        if end == self._saved_to:
            return False
        if len(self._writer.saves) > _MOST_SAVES + self._progress.shard.size_facts // _BLOCK_FACTS:
            await self.checkpoint()
            return True
        blocks = _merged(self._blocks)
        await self._writer.write(self._start, end, self._head(), blocks + repeats_mark(self._progress.shard))
        if sum(len(block.facts) for block in blocks) < _SMALL_SAVE_FACTS:
            self._saved(self._start, blocks)
        else:
            self._saved(end, [])
        return True

    async def checkpoint(self) -> None:
        """Replace all earlier saves with the shard as it is."""
        shard, end = self._progress.shard, self._progress.position
        head = self._head()
        head.frozen = shard.frozen
        await self._writer.write(CHECKPOINT, end, head, map(select, stored_facts(shard)))
        self._saved(end, [])

    def _head(self) -> Head:
        return Head(self._progress.shard.clock_ms, self._progress.clock, self._progress.appended_ms)

    def _saved(self, next_start: int, carried: list[Block]) -> None:
        self._start, self._blocks, self.unsaved_facts = next_start, carried, 0
        self._saved_to = self._progress.position


def _merged(blocks: list[Block]) -> list[Block]:
    """The same facts in fewer blocks, which restore faster."""
    runs: list[list[Block]] = []
    room = 0
    for block in blocks:
        if len(block.facts) > room:
            runs.append([])
            room = _BLOCK_FACTS
        runs[-1].append(block)
        room -= len(block.facts)
    return [concatenate(run) for run in runs]
