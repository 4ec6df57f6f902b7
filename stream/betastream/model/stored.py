"""The encoding of records on the internal topics: a byte for the format's version, then MessagePack."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec

from betastream.errors import BetastreamError

T = TypeVar("T")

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


def pieces(data: bytearray) -> Iterator[tuple[memoryview, bool]]:
    """Cut data to fit in records. The flag says that more follows."""
    for start in range(0, len(data), PIECE_BYTES):
        yield memoryview(data)[start : start + PIECE_BYTES], start + PIECE_BYTES < len(data)


def _foreign(topic: str) -> BetastreamError:
    return BetastreamError(
        f"topic {topic} holds a record that betastream did not write: choose another --name, "
        "or stop what writes there and run `betastream rebuild`"
    )
