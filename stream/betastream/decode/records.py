"""What the decoder needs of a Kafka record."""

from collections.abc import Sequence
from typing import Protocol

NO_RECORD_TIME = -1  # as Kafka writes it

Header = tuple[str, bytes | None]


class Record(Protocol):
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...
    @property
    def headers(self) -> Sequence[Header]: ...
    @property
    def timestamp(self) -> int | None: ...
    @property
    def offset(self) -> int: ...


def header(record: Record, name: str) -> str | bytes | None:
    """The last header of that name: as text if it is UTF-8, so that other bytes never pass for a name."""
    for key, value in reversed(record.headers):
        if key == name:
            try:
                return None if value is None else value.decode()
            except UnicodeDecodeError:
                return value
    return None


def record_time_ms(record: Record) -> int:
    time_ms = record.timestamp
    return NO_RECORD_TIME if time_ms is None else time_ms
