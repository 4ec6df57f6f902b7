"""Records of the `tallies` topic. A worker's reports for one partition travel together, cut to fit."""

import secrets
from collections.abc import Iterator

import msgspec

from betastream.model import stored
from betastream.model.reports import Report

_MOST_SENDERS = 64


class Parcel(msgspec.Struct):
    reports: list[Report] = []
    answers: int = -1
    """The offset of the latest request to resend that the sender had seen."""
    read_ms: int | None = None
    """When the oldest of the facts that are new in it was read."""

    def from_format_1(self) -> Parcel:
        """Its tallies lack what comparisons need. Shards report afresh once they are upgraded."""
        return Parcel()


class _Piece(msgspec.Struct):
    parcel: int
    number: int
    continued: bool
    data: memoryview


def wrap(parcel: Parcel) -> Iterator[bytearray]:
    identity = secrets.randbits(62)
    for number, (data, continued) in enumerate(stored.pieces(stored.encode(parcel))):
        yield stored.encode(_Piece(identity, number, continued, data))


class Unwrapper:
    """Several workers' pieces may be interleaved. A parcel that lacks one is dropped, and shows as a gap."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._begun: dict[int, list[memoryview]] = {}

    def take(self, record: bytes | None) -> Parcel | None:
        piece = stored.decode(record, _Piece, self._topic)
        parts = [*self._begun.pop(piece.parcel, []), piece.data]
        if len(parts) != piece.number + 1:
            return None
        if not piece.continued:
            return stored.decode(b"".join(parts), Parcel, self._topic)
        self._begun[piece.parcel] = parts
        if len(self._begun) > _MOST_SENDERS:
            del self._begun[next(iter(self._begun))]
        return None
