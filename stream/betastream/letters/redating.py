"""Keeps a dead letter's time from deciding when it expires.

Kafka's retention goes by a record's own time. A letter dated last year would expire at once, and one dated
years ahead would keep itself and every later one. So such a letter is dated when it is written, and a last
header holds its time.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from betastream.decode.records import Header, Record
from betastream.letters.format import Letter

TIME = "betastream.time"

_BEHIND_MS, _AHEAD_MS = 86_400_000, 600_000


class _Restored(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: Sequence[Header]
    timestamp: int
    offset: int


def redated(letter: Letter, now_ms: int) -> Letter:
    if now_ms - _BEHIND_MS <= letter.timestamp_ms <= now_ms + _AHEAD_MS:
        return letter
    headers = [*letter.headers, (TIME, b"%d" % letter.timestamp_ms)]
    return letter._replace(headers=headers, timestamp_ms=now_ms)


def restored(record: Record) -> Record:
    """A record of the dead-letter or the resent topic, as it was before `redated`."""
    name, value = record.headers[-1] if record.headers else ("", None)
    if name != TIME or not value or not re.fullmatch(rb"-?[0-9]{1,19}", value) or abs(int(value)) >> 63:
        return record
    return _Restored(record.key, record.value, record.headers[:-1], int(value), record.offset)
