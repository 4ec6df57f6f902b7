"""Gathers a shard's new facts, and writes them to its changelog when it is told to."""

from betastream.join.saving import repeats_mark, stored_facts
from betastream.model.facts import Block
from betastream.model.routing import concatenate, select
from betastream.worker.changelog.recovery import Progress
from betastream.worker.changelog.saves import CHECKPOINT, Head, Writer

_BLOCK_FACTS = 10_000
# Saves are rewritten together until they hold `_SMALL_FACTS`, and once more when those add up to a block.
# So a trickle leaves few records, and no fact is written again after that.
_SMALL_FACTS = 200


class Saver:
    def __init__(self, writer: Writer, progress: Progress) -> None:
        self.writer, self._progress = writer, progress
        self._saved_to = self._small_start = self._block_start = progress.position
        self._small: list[Block] = []
        """New since `_small_start`."""
        self._earlier: list[Block] = []
        """New between `_block_start` and that."""
        self.unsaved_facts = 0

    def add(self, new: Block) -> None:
        self._small.append(new)
        self.unsaved_facts += len(new.facts)

    async def save(self) -> bool:
        """Returns whether there was anything to save."""
        end = self._progress.position
        if end == self._saved_to:
            return False
        is_block = _count(self._earlier + self._small) >= _BLOCK_FACTS
        start = self._block_start if is_block else self._small_start
        blocks = _merged(self._earlier + self._small if is_block else self._small)
        await self.writer.write(start, end, self._head(), blocks + repeats_mark(self._progress.shard))
        if is_block:
            self._begin_block()
        elif _count(blocks) >= _SMALL_FACTS:
            self._earlier, self._small, self._small_start = self._earlier + blocks, [], end
        else:
            self._small = blocks
        self._saved_to, self.unsaved_facts = end, 0
        return True

    async def checkpoint(self) -> None:
        """Replace all earlier saves with the shard as it is."""
        shard, end = self._progress.shard, self._progress.position
        head = self._head()
        head.frozen = shard.frozen
        await self.writer.write(CHECKPOINT, end, head, map(select, stored_facts(shard)))
        self._begin_block()

    def _head(self) -> Head:
        progress = self._progress
        return Head(progress.shard.clock_ms, progress.clock, progress.appended_ms, None, progress.starts_ms)

    def _begin_block(self) -> None:
        self._earlier, self._small, self.unsaved_facts = [], [], 0
        self._saved_to = self._small_start = self._block_start = self._progress.position


def _count(blocks: list[Block]) -> int:
    return sum(len(block.facts) for block in blocks)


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
