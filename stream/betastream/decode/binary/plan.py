"""A schema and the paths that are read, made into steps for a compiled reader to follow.

The reader walks each body by itself, so a broken one cannot affect another. It steps over what no path
reads, and notes in a cell what it finds at each path: which kind of leaf, and up to three numbers. Leaves
then turn whole columns of cells into values.

No library does this near the speed of JSON. fastavro takes nine times as long, since it builds every field
of every record, and refuses a record for a field that nobody reads. Protobuf's own makes an object for each.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from betastream.decode.binary import leaves, reading
from betastream.decode.binary.reading import Bytes, Integers, Steps
from betastream.decode.json.shapes import Columns, Keys
from betastream.decode.packed import Values
from betastream.decode.rejections import Reason, Rejection
from betastream.model import limits
from betastream.runtime.jit import read_only

_FAULTS: dict[int, tuple[Reason, str]] = {
    reading.BROKEN: ("malformed", "it is cut short, or is something else"),
    reading.LEFT_OVER: ("malformed", "bytes are left over"),
    reading.NO_SUCH_CHOICE: ("malformed", "it names a branch, a symbol or a message that the schema lacks"),
    reading.NO_EVENT: ("malformed", "it is not a record"),
    reading.TOO_DEEP: ("too_deep", f"it is nested more than {limits.NESTING} levels deep"),
    reading.TOO_LARGE: ("too_large", f"it is, or stands for, more than {limits.RECORD_BYTES:,} bytes"),
}


class Step(NamedTuple):
    op: int
    """What to do, in the reader's own terms."""
    slot: int = 0
    """Which of the row's cells to write. The first takes what no path reads."""
    leaf: int = 0
    register: int = 1
    """Where in the cell a number goes. The cell starts with the leaf, and a run of bytes takes 1 and 2."""
    first: int = 0
    length: int = 0
    """Of the steps within it, which start at `first`. If there are none, its size or number of symbols."""
    key_at: int = 0
    key_size: int = 0
    tag: int = -1
    default: int = 0
    """The leaf to note if the field is not sent."""


@dataclass
class Table:
    columns: Columns
    """Of the paths that the schema has, and of each path's beginnings."""
    owners: Sequence[int]
    """The index of the value that each row came from."""
    rejections: list[Rejection]


class Plan:
    """Add every step before the first `read`."""

    def __init__(
        self, paths: Iterable[Keys], reader: Callable[..., int], default_indexes: bytes = b""
    ) -> None:
        self.default_indexes = default_indexes
        """If the format has message indexes before each body, those to assume where a header has none."""
        self._paths = {path[:length] for path in paths for length in range(1, len(path) + 1)}
        self._reader = reader
        self._steps = [Step(0)]
        self._slots: dict[Keys, int] = {}
        self._leaves = {leaves.absent: 0}
        self._keys = bytearray()

    def below(self, keys: Keys | None) -> list[str]:
        """The keys that are read under a path. None is any place that is not read."""
        return sorted(path[-1] for path in self._paths if path[:-1] == keys)

    def noting(self, op: int, keys: Keys | None, leaf: leaves.Leaf, **rest: int) -> Step:
        """A step that notes a leaf, if it is at a path."""
        if not keys:
            return Step(op, **rest)
        return Step(op, self._slots.setdefault(keys, len(self._slots) + 1), self.leaf(leaf), **rest)

    def leaf(self, leaf: leaves.Leaf) -> int:
        return self._leaves.setdefault(leaf, len(self._leaves))

    def keyed(self, step: Step, key: str) -> Step:
        """For one key of a map."""
        start = len(self._keys)
        self._keys += key.encode()
        return step._replace(key_at=start, key_size=len(self._keys) - start)

    def around(self, step: Step, inner: list[Step]) -> Step:
        step = step._replace(first=len(self._steps), length=len(inner))
        self._steps += inner
        return step

    def refill(self, step: Step, inner: list[Step]) -> None:
        """Replace what `around` was given, for a type that holds itself."""
        self._steps[step.first : step.first + step.length] = inner

    def start_with(self, step: Step) -> Plan:
        self._steps[0] = step
        return self

    def read(self, values: Values, skip: int) -> Table:
        """Each body starts `skip` bytes into its value."""
        data, sizes = read_only(values.data), values.sizes
        stack = np.empty((limits.NESTING, 3), np.int64)
        rows, room = reading.NO_ROOM, len(values) + 1
        while rows == reading.NO_ROOM:  # a value may be an array of events
            cells, owners = np.zeros((room, len(self._slots) + 1, 4), np.int64), np.empty(room, np.int64)
            faults = np.where(sizes > limits.RECORD_BYTES, reading.TOO_LARGE, 0)
            rows = self._reader(data, values.spans, skip, *self._tables, stack, cells, owners, faults)
            room *= 4
        columns = {keys: self._column(data, cells[:rows, slot]) for keys, slot in self._slots.items()}
        rejections = [Rejection(index, *_FAULTS[faults[index]]) for index in faults.nonzero()[0].tolist()]
        is_plain = np.array_equal(owners[:rows], np.arange(rows))
        return Table(columns, range(rows) if is_plain else owners[:rows].tolist(), rejections)

    @cached_property
    def _tables(self) -> tuple[Steps, Bytes]:
        steps = np.array(self._steps, [(name, np.int64) for name in Step._fields])
        return steps, np.frombuffer(bytes(self._keys), np.uint8)

    def _column(self, data: Bytes, cells: Integers) -> Sequence[Any]:
        kinds, by_kind = cells[:, 0], list(self._leaves)
        found = np.bincount(kinds).nonzero()[0].tolist()
        if len(found) == 1:
            return by_kind[found[0]](data, cells)
        column = np.empty(len(cells), object)
        for kind in found:
            rows = (kinds == kind).nonzero()[0]
            column[rows] = np.fromiter(by_kind[kind](data, cells[rows]), object, len(rows))
        values: list[Any] = column.tolist()
        return values
