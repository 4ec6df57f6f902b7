"""Records that the decoder can read without an object being made for each."""

from abc import abstractmethod
from collections.abc import Sequence

from betastream.decode.records import Record


class Packed(Sequence[Record]):
    """They are unpacked only if a header or a record's time is needed, or something is wrong."""

    @abstractmethod
    def lines(self) -> bytes | bytearray | None:
        """Their values, one a line. A newline within one becomes a tab, which JSON treats alike."""
