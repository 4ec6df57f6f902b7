"""A dead letter is a rejected record, unchanged, with headers that say why and where it came from."""

from typing import NamedTuple

from betastream.decode.records import Header, Record, record_time_ms
from betastream.decode.rejections import Rejection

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
# Nothing bounds these two but us, and a letter must fit its topic whatever the record held.
_DETAIL_CHARACTERS = _MARKS_BYTES = 1_000


class Letter(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[Header]
    timestamp_ms: int
    """-1 if the record had no time: None would have the producer make one up."""


def dead_letter(
    record: Record,
    topic: str,
    partition: int,
    rejection: Rejection,
    max_bytes: int = LETTER_BYTES,
    unread_bytes: int = 0,
) -> Letter:
    """A resent record that is rejected again keeps its first position, and gains no second set of headers.

    `unread_bytes` are those that `record` lacks, if it is only the start of a very large one.
    """
    headers = list(record.headers)
    marks = headers[-4:]
    if list(dict(marks)) == [TOPIC, PARTITION, OFFSET, RESENT] and _size(marks) < _MARKS_BYTES:
        headers, origin = headers[:-4], marks
    else:
        origin = _origin(topic, partition, record.offset)
    detail = rejection.detail[:_DETAIL_CHARACTERS].encode(errors="backslashreplace")
    added = [(REASON, rejection.reason.encode()), (DETAIL, detail), *origin]
    key, value = record.key, record.value
    size = len(key or b"") + len(value or b"") + _size(headers) + unread_bytes
    if size + _size(added) > max_bytes:
        kept = min(_KEPT_BYTES, max_bytes // 4)
        key, value = key and key[:kept], value and value[:kept]
        headers = headers if _size(headers) <= kept else []
        added.append((CUT, b"%d" % size))
    return Letter(key, value, headers + added, record_time_ms(record))


def original_topic(record: Record) -> str:
    """Where a resent record was first read. Empty for a record that we did not write."""
    label = read_label(record)
    return label.topic if label else ""


class Label(NamedTuple):
    """What our headers say of a dead letter or a resent record."""

    topic: str
    partition: int
    offset: int
    resent: int
    """How many times it has been sent again."""
    reason: str
    detail: str
    cut: bool


def read_label(record: Record) -> Label | None:
    """None for a record that we did not write."""
    ours = {name: (value or b"").decode(errors="replace") for name, value in _split(record)[1]}
    try:
        position = int(ours[PARTITION]), int(ours[OFFSET]), int(ours.get(RESENT, 0))
        return Label(ours[TOPIC], *position, ours.get(REASON, ""), ours.get(DETAIL, ""), CUT in ours)
    except KeyError, ValueError:
        return None


def resent(letter: Record, label: Label) -> Letter:
    """The record that an uncut letter holds, marked with where it was first read."""
    marks = [*_origin(label.topic, label.partition, label.offset), (RESENT, b"%d" % (label.resent + 1))]
    return Letter(letter.key, letter.value, _split(letter)[0] + marks, record_time_ms(letter))


def _split(record: Record) -> tuple[list[Header], list[Header]]:
    """The record's own headers, and ours. Ours come last, and its own may have the same names."""
    headers = list(record.headers)
    start = len(headers)
    for name in (CUT, RESENT, OFFSET, PARTITION, TOPIC, DETAIL, REASON):
        start -= start > 0 and headers[start - 1][0] == name
    return headers[:start], headers[start:]


def _origin(topic: str, partition: int, offset: int) -> list[Header]:
    return [(TOPIC, topic.encode()), (PARTITION, b"%d" % partition), (OFFSET, b"%d" % offset)]


def _size(headers: list[Header]) -> int:
    return sum([len(name.encode()) + len(value or b"") + _HEADER_FRAMING_BYTES for name, value in headers])
