"""Records of the `tallies` topic. A worker's reports for one partition travel together, cut to fit."""

import secrets
from collections.abc import Iterator

import msgspec

from betastream.model import stored
from betastream.model.reports import Report

_MOST_SENDERS = 64


class ReportSet(msgspec.Struct):
    reports: list[Report] = []
    answers: int = -1
    """The offset of the latest request to resend that the sender had seen."""
    read_ms: int | None = None
    """When the oldest of the facts that are new in it was read."""
    withheld: dict[int, list[str]] = {}
    """By shard, the experiments that it is recounting. Their last snapshots stand until it is done."""

    def from_format_1(self) -> ReportSet:
        """Its tallies lack what comparisons need. Shards report afresh once they are upgraded."""
        return ReportSet()


class _NumberedPiece(stored.Piece, kw_only=True, rename={"set_id": "parcel"}):
    """These records have no key to say where a piece belongs. `set_id` is stored as format 1 named it."""

    set_id: int
    number: int


def wrap(report_set: ReportSet) -> Iterator[bytearray]:
    set_id = secrets.randbits(62)
    for number, piece in enumerate(stored.cut([report_set])):
        yield stored.encode(_NumberedPiece(*msgspec.structs.astuple(piece), set_id=set_id, number=number))


class Unwrapper:
    """Several workers' pieces may be interleaved. A set that lacks one is dropped, and shows as a gap."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self._begun: dict[int, list[_NumberedPiece]] = {}

    def take(self, record: bytes | None) -> ReportSet | None:
        piece = stored.decode(record, _NumberedPiece, self._topic)
        pieces = [*self._begun.pop(piece.set_id, []), piece]
        if len(pieces) != piece.number + 1:
            return None
        if not piece.continued:
            return stored.decode(next(stored.mend(pieces)), ReportSet, self._topic)
        self._begun[piece.set_id] = pieces
        if len(self._begun) > _MOST_SENDERS:
            del self._begun[next(iter(self._begun))]
        return None
