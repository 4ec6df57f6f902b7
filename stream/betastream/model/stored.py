"""The encoding of records on the internal topics: a byte for the format's version, then MessagePack."""

from collections.abc import Iterable, Iterator

import msgspec

from betastream.errors import BetastreamError

FORMAT = 2
# Under Kafka's default cap on a record, with room for the envelope.
PIECE_BYTES = 950_000

_encoder = msgspec.msgpack.Encoder()


def encode(value: object) -> bytearray:
    record = bytearray([FORMAT])
    _encoder.encode_into(value, record, 1)
    return record


def decode[T](record: bytes | None, kind: type[T], topic: str) -> T:
    """Any memoryview in the result may point into `record`.

    A kind whose meaning has changed since format 1 has a method `from_format_1`.
    """
    version = record[0] if record and record[0] < ord(" ") else None
    check_format(version, topic)
    try:
        value = msgspec.msgpack.decode(memoryview(record or b"")[1:], type=kind)
    except msgspec.DecodeError as error:
        raise _foreign(topic) from error
    return value.from_format_1() if version == 1 and hasattr(value, "from_format_1") else value


def check_format(version: object, topic: str) -> None:
    if not isinstance(version, int) or version < 1:
        raise _foreign(topic)
    if version > FORMAT:
        raise BetastreamError(
            f"topic {topic} holds records in format {version}, and this release reads up to format {FORMAT}: "
            "run the newer release that wrote them, or `betastream rebuild` to count the inputs afresh"
        )


class Piece(msgspec.Struct):
    """As much of an encoded value as fits in a record."""

    data: memoryview
    continued: bool
    """The value goes on in the next piece."""
    last: bool = False
    """No piece of any value follows."""


def cut(values: Iterable[object]) -> Iterator[Piece]:
    """Each value is encoded when its turn comes, so that they need not all be held."""
    held = None
    for value in values:
        data = memoryview(encode(value))
        for start in range(0, len(data), PIECE_BYTES):
            if held is not None:
                yield held
            held = Piece(data[start : start + PIECE_BYTES], start + PIECE_BYTES < len(data))
    if held is not None:
        yield msgspec.structs.replace(held, last=True)


def mend(pieces: Iterable[Piece]) -> Iterator[bytes]:
    """Undoes `cut`, giving each value as `decode` takes it."""
    parts = []
    for piece in pieces:
        parts.append(piece.data)
        if not piece.continued:
            yield b"".join(parts)
            parts = []


def _foreign(topic: str) -> BetastreamError:
    return BetastreamError(
        f"topic {topic} holds a record that betastream did not write: choose another --name, "
        "or stop what writes there and run `betastream rebuild`"
    )
