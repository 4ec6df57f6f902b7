"""Records that the decoder can read without an object being made for each."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from betastream.decode.records import Record, record_time_ms


@dataclass(frozen=True)
class Values:
    """Records' values, where they lie in one buffer."""

    data: NDArray[np.uint8]
    spans: NDArray[np.int64]
    """A start and an end for each. A tombstone ends before it starts."""

    @classmethod
    def of(cls, values: Sequence[bytes | None]) -> Values:
        sizes = np.array([-1 if value is None else len(value) for value in values], np.int64)
        starts = sizes.clip(0).cumsum() - sizes.clip(0)
        data = np.frombuffer(b"".join(filter(None, values)), np.uint8)
        return cls(data, np.column_stack([starts, starts + sizes]))

    def __len__(self) -> int:
        return len(self.spans)

    @property
    def sizes(self) -> NDArray[np.int64]:
        return self.spans[:, 1] - self.spans[:, 0]

    def take(self, rows: Sequence[int]) -> Values:
        return self if len(rows) == len(self) else Values(self.data, self.spans.take(rows, 0))

    def each(self, skip: int = 0) -> list[bytes | None]:
        """Without their first `skip` bytes."""
        data, spans = self.data.data, self.spans.tolist()
        return [bytes(data[start + skip : end]) if start <= end else None for start, end in spans]


class Packed(Sequence[Record]):
    """They are all unpacked once any is asked for, as for a header, unless it is through `only`."""

    @abstractmethod
    def lines(self) -> bytes | bytearray | None:
        """Their values, one a line. A newline within one becomes a tab, which JSON treats alike."""

    def only(self, indexes: list[int]) -> list[Record]:
        """The indexes must rise."""
        return list(map(self.__getitem__, indexes))

    def values(self) -> Values:
        return Values.of([record.value for record in self])

    def may_have_headers(self) -> bool:
        return True

    def times_ms(self) -> NDArray[np.int64]:
        """The time of each, as `record_time_ms` gives it."""
        return np.array(list(map(record_time_ms, self)), np.int64)


def pick(records: Sequence[Record], indexes: list[int]) -> dict[int, Record]:
    """The indexes must rise."""
    if indexes and isinstance(records, Packed):
        return dict(zip(indexes, records.only(indexes), strict=True))
    return {index: records[index] for index in indexes}
