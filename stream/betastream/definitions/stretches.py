"""Reads the settings that bound an experiment in time: `start`, `end` and `ignore`."""

from typing import Any

from betastream.definitions.model import Ignored
from betastream.definitions.settings import Name, SettingError, Table
from betastream.model.times import NOT_A_TIME, read_time

_MOST_IGNORED = 1_000
_YEAR_10000_MS = 253_402_300_800_000


def read_start_and_end(table: Table) -> tuple[int | None, int | None]:
    start_ms, end_ms = _time_ms(table, "start"), _time_ms(table, "end")
    if start_ms is not None and end_ms is not None and end_ms <= start_ms:
        raise table.error("end", "must be later than `start`")
    return start_ms, end_ms


def read_ignored(table: Table) -> tuple[Ignored, ...]:
    entries = table.take("ignore", list, [], "a list such as [{ from = ..., to = ... }]")
    if len(entries) > _MOST_IGNORED:
        raise table.error("ignore", f"may list at most {_MOST_IGNORED:,} stretches")
    return tuple(_ignored(Table(values, (*table.path, "ignore", n))) for n, values in enumerate(entries))


def _ignored(table: Table) -> Ignored:
    from_ms, to_ms = _time_ms(table, "from"), _time_ms(table, "to")
    kind = table.choice("kind", ("assignment", "outcome"), None)
    metric = table.take("metric", Name, None, "a name")
    table.finish()
    if from_ms is None or to_ms is None:
        raise SettingError(table.path, "`from` and `to` are required")
    if to_ms <= from_ms:
        raise table.error("to", "must be later than `from`")
    if metric is not None and kind != "outcome":
        raise table.error("metric", 'needs `kind = "outcome"`, since an assignment has no metric')
    return Ignored(from_ms, to_ms, kind, None if metric is None else str(metric))


def _time_ms(table: Table, key: str) -> int | None:
    """As in events, a time with no zone is UTC."""
    if (value := table.take(key, Any)) is None:
        return None
    if not NOT_A_TIME < (time_ms := read_time(value)) < _YEAR_10000_MS:
        raise table.error(key, f"expected a date and time, such as 2026-01-05T10:00:00Z, got {value!r}")
    return time_ms
