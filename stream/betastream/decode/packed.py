"""Records that the decoder can read without an object being made for each."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from betastream.decode.records import Record, record_time_ms


class Packed(Sequence[Record]):
    """They are unpacked only if more than a few are asked for, as for a header."""

    @abstractmethod
    def lines(self) -> bytes | bytearray | None:
        """Their values, one a line. A newline within one becomes a tab, which JSON treats alike."""

    def times_ms(self) -> NDArray[np.int64]:
        """The time of each, as `record_time_ms` gives it."""
        return np.array(list(map(record_time_ms, self)), np.int64)
