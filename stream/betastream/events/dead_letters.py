"""A dead letter is a rejected record, unchanged, with headers that say why and where it came from."""

from typing import NamedTuple

from betastream.events.records import Header, Record, header, record_time_ms
from betastream.events.rejections import Rejection

REASON = "betastream.reason"
DETAIL = "betastream.detail"
TOPIC = "betastream.topic"
PARTITION = "betastream.partition"
OFFSET = "betastream.offset"
CUT = "betastream.cut"
RESENT = "betastream.resent"

# Kafka's default cap on a batch and on a request is 1 MiB, framing included.
LETTER_BYTES = 1_047_000
_KEPT_BYTES = 10_000
_HEADER_FRAMING_BYTES = 6


class Letter(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[Header]
    timestamp_ms: int
    """-1 if the record had no time: None would have the producer make one up."""


def dead_letter(
    record: Record, topic: str, partition: int, rejection: Rejection, max_bytes: int = LETTER_BYTES
) -> Letter:
    """A resent record that is rejected again keeps its first position, and gains no second set of headers."""
    headers = list(record.headers)
    if [name for name, _ in headers[-4:]] == [TOPIC, PARTITION, OFFSET, RESENT]:
        headers, origin = headers[:-4], headers[-4:-1]
    else:
        origin = [(TOPIC, topic.encode()), (PARTITION, b"%d" % partition), (OFFSET, b"%d" % record.offset)]
    added = [(REASON, rejection.reason.encode()), (DETAIL, rejection.detail.encode()), *origin]
    key, value = record.key, record.value
    size = len(key or b"") + len(value or b"") + _size(headers)
    if size + _size(added) > max_bytes:
        kept = min(_KEPT_BYTES, max_bytes // 4)
        key, value = key and key[:kept], value and value[:kept]
        headers = headers if _size(headers) <= kept else []
        added.append((CUT, b"%d" % size))
    return Letter(key, value, headers + added, record_time_ms(record))


def resent(letter: Record, position: str) -> Letter:
    """The record that an uncut letter holds, marked with its origin and the letter's own `position`."""
    *headers, _reason, _detail, topic, partition, offset = letter.headers
    headers += [topic, partition, offset, (RESENT, position.encode())]
    return Letter(letter.key, letter.value, headers, record_time_ms(letter))


def original_topic(record: Record) -> str:
    """Where a dead letter or a resent record was first read. Empty for a record that we did not write."""
    return header(record, TOPIC) or ""


def _size(headers: list[Header]) -> int:
    return sum(len(name.encode()) + len(value or b"") + _HEADER_FRAMING_BYTES for name, value in headers)
