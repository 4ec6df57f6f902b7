"""Records of the `facts` topic: a block, a reading of the clock, or both."""

from collections.abc import Iterator
from functools import cached_property

import msgspec
import numpy as np

from betastream.errors import BetastreamError
from betastream.model import stored
from betastream.model.facts import (
    FACT,
    NAME_FIELDS,
    ROW,
    VERSION,
    Block,
    Facts,
    apart,
    are_linked,
    with_versions,
)
from betastream.model.routing import select


class Tick(msgspec.Struct):
    """Says that all that these input partitions held at these times is in earlier records, or in this one."""

    read_to_ms: dict[str, dict[int, int]]
    partitions: dict[str, int]
    """Every input topic, and how many partitions it had at `counted_ms`."""
    counted_ms: int


class Passed(msgspec.Struct):
    """These shards have sent along their links all that follows from the inputs up to these times."""

    to_ms: dict[int, int]
    shards: int
    """How many there are in all."""


class FactsRecord(msgspec.Struct, dict=True):
    names: list[str] = []
    facts: memoryview = memoryview(b"")
    read_ms: int = 0
    tick: Tick | None = None
    versions: memoryview = memoryview(b"")
    """One for each of the facts that is of a row, without its last field."""
    sources: memoryview = memoryview(b"")
    """That field, for each of the facts that is LINKED."""
    passed: Passed | None = None

    @classmethod
    def of(cls, block: Block, read_ms: int = 0, tick: Tick | None = None) -> FactsRecord:
        facts, versions = apart(block.facts)
        record = cls(block.names, facts.view(np.uint8).data, read_ms, tick)
        if len(versions):
            words = _words(versions)
            record.versions = memoryview(words[facts["kind"] & ROW != 0, :-1].tobytes())
            record.sources = memoryview(words[are_linked(facts), -1].tobytes())
        return record

    @cached_property
    def block(self) -> Block:
        """Kernels index by its codes with no check, so they are checked here."""
        facts = np.frombuffer(self.facts, FACT)
        if any(facts[field].view("<u4").max(initial=0) >= max(len(self.names), 1) for field in NAME_FIELDS):
            raise BetastreamError("a block of facts uses a name that it lacks: betastream did not write it")
        if self.versions or self.sources:
            words = _words(versions := np.zeros(len(facts), VERSION))
            of_rows = np.frombuffer(self.versions, "<i8").reshape(-1, words.shape[1] - 1)
            words[facts["kind"] & ROW != 0, :-1] = of_rows
            words[are_linked(facts), -1] = np.frombuffer(self.sources, "<i8")
            facts = with_versions(facts, versions)
        return Block(facts, self.names)

    def from_format_1(self) -> FactsRecord:
        """A fact ended with `kind`."""
        old = np.frombuffer(self.facts, np.uint8).reshape(-1, FACT.fields["kind"][1] + 1)  # type: ignore[index]
        facts = np.pad(old, ((0, 0), (0, FACT.itemsize - old.shape[1])))
        return msgspec.structs.replace(self, facts=facts.ravel().data)


def _words(versions: Facts) -> Facts:
    return versions.view("<i8").reshape(len(versions), -1)


def encode_block(block: Block, read_ms: int, tick: Tick | None) -> Iterator[bytearray]:
    """As many records as it takes. The tick goes in the last."""
    record = stored.encode(FactsRecord.of(block, read_ms, tick))
    if len(record) <= stored.PIECE_BYTES or len(block.facts) < 2:
        yield record
        return
    count = min(len(record) // stored.PIECE_BYTES + 1, len(block.facts))
    for number, rows in enumerate(np.array_split(np.arange(len(block.facts)), count), 1):
        yield from encode_block(select(block, rows), read_ms, tick if number == count else None)
