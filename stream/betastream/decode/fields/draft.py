"""Reads each type of field, a whole column at a time, and notes the first fault of each row."""

import struct
from collections.abc import Callable, Mapping
from operator import is_not_none, itemgetter
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from betastream.decode.fields.codes import NOT_A_NAME
from betastream.decode.fields.compact import Compact
from betastream.decode.fields.ids import AN_ID, NOT_AN_ID, Hashes, read_ids
from betastream.decode.fields.originals import Originals
from betastream.decode.fields.placeholders import placeholder_rows
from betastream.decode.fields.repeats import is_empty, read_column
from betastream.decode.fields.typing import all_are, are_spellings
from betastream.decode.names import Names
from betastream.decode.records import NO_RECORD_TIME
from betastream.decode.rejections import Reason, Rejection, quote
from betastream.model import facts as fact
from betastream.model import limits
from betastream.model.facts import FACT
from betastream.model.times import NO_TIME, NOT_A_TIME, are_days, read_time_lines, read_times

RecordTimes = Callable[[NDArray[np.intp]], NDArray[np.int64] | int]

Mask = NDArray[np.bool_]

_are_probabilities = all_are(Annotated[float, msgspec.Meta(ge=0, le=1)] | None)
NO, YES, UNSET, NOT_A_FLAG = range(4)
_FLAGS = {False: NO, True: YES, None: UNSET}  # as keys, 0 and 1 equal false and true


class Draft:
    """Facts in the making. Each reader tries its column whole, and goes row by row only if that fails."""

    def __init__(self, columns: Mapping[str, Any], names: Names) -> None:
        self.count = max(map(len, columns.values()), default=0)
        self.facts = np.zeros(self.count, FACT)
        self.faults: dict[int, Rejection] = {}
        self.codes = names.codes()
        self.wanted = np.ones(self.count, np.bool_)
        """The rows whose fields are still to be read. No other can have a new fault."""
        self._names = names
        self._columns = {field: column for field, column in columns.items() if not is_empty(column)}

    def has(self, field: str) -> bool:
        return field in self._columns

    def present(self, field: str) -> Mask:
        return (
            read_column(self._columns[field], _present) if self.has(field) else np.zeros(self.count, np.bool_)
        )

    def good(self) -> Mask:
        good = np.ones(self.count, np.bool_)
        if self.faults:
            good[list(self.faults)] = False
        return good

    def require(self, absent: Mask, field: str, where: str = "") -> None:
        self.reject(absent, "missing_field", lambda _: f"`{field}` is required{where}")

    def reject(self, wrong: Mask, reason: Reason, detail: Callable[[int], str]) -> None:
        for row in (wrong & self.wanted).nonzero()[0].tolist():
            self.faults.setdefault(row, Rejection(row, reason, detail(row)))

    def names(self, field: str, where: Mask | None = None) -> NDArray[np.int32]:
        if not self.has(field):
            return np.zeros(self.count, np.int32)
        codes = read_column(self._columns[field], self.codes.of)
        if where is not None:
            codes = codes * where
        self._expect(codes == NOT_A_NAME, field, _a_name(limits.NAME_CHARACTERS))
        return codes

    def flags(self, field: str) -> NDArray[np.uint8]:
        flags = read_column(self._column(field), _flags)
        self._expect(flags == NOT_A_FLAG, field, "true, false, 1 or 0")
        return flags

    def read_units(self) -> Hashes:
        hashes, holds = read_ids(column := self._column("unit"))
        self._expect(holds != AN_ID, "unit", _a_name(limits.UNIT_CHARACTERS))
        self.facts["unit_high"], self.facts["unit_low"] = hashes.T
        for row in placeholder_rows(column, hashes):
            self.faults[row] = Rejection(row, "placeholder_id", self.stands_in("unit", row))
        return hashes

    def read_second_ids(self) -> tuple[Mask, Hashes]:
        """Which rows have a `same_as`, and a hash for each of those."""
        hashes, holds = read_ids(column := self._column("same_as"))
        named = (holds == AN_ID) | (holds == NOT_AN_ID)
        named[placeholder_rows(column, hashes)] = False
        self._expect(holds == NOT_AN_ID, "same_as", _a_name(limits.UNIT_CHARACTERS))
        return named, hashes.compress(named, 0)

    def stands_in(self, field: str, row: int) -> str:
        return f"`{field}` is {quote(self._columns[field][row])}, which stands in for an id that is missing"

    def read_times(self, record_times_ms: RecordTimes, now_ms: int) -> Mask:
        """Returns which rows state no time of their own."""
        dated = self.has("timestamp")
        times_ms = times_of(self._columns["timestamp"]) if dated else np.full(self.count, NO_TIME)
        self._expect(times_ms == NOT_A_TIME, "timestamp", "an ISO 8601 time or an epoch number")
        unstated: Mask = (times_ms == NO_TIME) & self.wanted
        if np.count_nonzero(unstated):
            times_ms[unstated] = record_times_ms(unstated.nonzero()[0])
            self.require(
                unstated & (times_ms == NO_RECORD_TIME), "timestamp", " where the record has no time"
            )

        def ahead(row: int) -> str:
            time = "the record's time" if unstated[row] else quote(self._columns["timestamp"][row])
            return f"{time} is more than a day ahead of the clock"

        self.reject(times_ms > now_ms + limits.FUTURE_MS, "future_time", ahead)
        self.facts["time_ms"] = times_ms
        return unstated

    def days(self) -> Mask:
        """Which rows are dated by a day alone, once the times are read."""
        return are_days(self._column("timestamp"), self.facts["time_ms"])

    def read_probabilities(self) -> None:
        if not self.has("probability"):
            self.facts["probability"] = fact.NO_PROBABILITY
            return
        probabilities = read_column(self._columns["probability"], _probabilities)
        self._expect(np.isnan(probabilities), "probability", "a number from 0 to 1")
        self.facts["probability"] = probabilities + 0.0  # -0.0 and 0.0 must make the same fact

    def read_splits(self) -> None:
        if self.has("split"):
            self.facts["split"] = read_column(self._columns["split"], _splits)

    def admit(self, label_kind: str) -> None:
        """Comes last, so that a row rejected for anything else takes no place under the limits."""
        facts, codes = self.facts, self.codes
        named = [("label", label_kind)] if self.has(label_kind) or label_kind == "metric" else []
        if self.has("arm") or not named:
            named.append(("arm", "arm"))
        pairs = [codes.pairs(facts["experiment"], kind, facts[field]) for field, kind in named]
        new = codes.unconfirmed(pairs[0])
        for more in pairs[1:]:
            new |= codes.unconfirmed(more)
        new &= self.wanted
        if not np.count_nonzero(new):
            return
        new &= self.good()
        refusals: dict[tuple[int, int, int], str | None] = {}
        events = facts[list(fact.NAME_FIELDS)][new].tolist()
        for row, event in zip(new.nonzero()[0].tolist(), events, strict=True):
            if event not in refusals:
                experiment, arm, label = map(codes.names.__getitem__, event)
                refusals[event] = self._names.admit(experiment, (("arm", arm), (label_kind, label)))
            if refusal := refusals[event]:
                self.faults[row] = Rejection(row, "too_many_names", refusal)
                new[row] = False
        for admitted in pairs:
            codes.confirm(admitted[new])

    def _column(self, field: str) -> Any:
        return self._columns[field] if self.has(field) else [None] * self.count

    def _expect(self, wrong: Mask, field: str, expected: str) -> None:
        rows = (wrong & self.wanted).nonzero()[0]
        values = Originals(self._columns, rows).values(field) if len(rows) else []
        for row, value in zip(rows.tolist(), values, strict=True):
            if value is None:
                fault = Rejection(row, "missing_field", f"`{field}` is required")
            else:
                fault = Rejection(row, "invalid_field", f"`{field}` must be {expected}, not {quote(value)}")
            self.faults.setdefault(row, fault)


def times_of(column: Any) -> NDArray[np.int64]:
    lines = column.json_lines() if isinstance(column, Compact) else None
    return read_times(column) if lines is None else read_time_lines(lines, len(column))


def _present(column: list[Any]) -> Mask:
    return np.frombuffer(bytes(map(is_not_none, column)), np.bool_)


def _flags(column: list[Any]) -> NDArray[np.uint8]:
    try:
        return np.frombuffer(bytes(itemgetter(*column, None, None)(_FLAGS)), np.uint8, len(column))
    except KeyError, TypeError:
        known = [_FLAGS[value] if value in (True, False, None) else NOT_A_FLAG for value in column]
        return np.frombuffer(bytes(known), np.uint8)


def _splits(column: list[Any]) -> NDArray[np.uint8]:
    if not are_spellings(column):
        column = [split if type(split) in (str, int) else None for split in column]
    hashes = {split: fact.hash_split(split) for split in set(column)}
    return np.frombuffer(bytes(map(hashes.__getitem__, column)), np.uint8)


def _probabilities(column: list[Any]) -> NDArray[np.float64]:
    """NaN for what is none."""
    if not _are_probabilities(column):
        column = [
            fact.NO_PROBABILITY if p is None else p if type(p) in (float, int) and 0 <= p <= 1 else np.nan
            for p in column
        ]
    try:
        return np.frombuffer(struct.Struct(f"{len(column)}d").pack(*column))
    except struct.error:  # some are None
        return np.nan_to_num(np.array(column, np.float64), nan=fact.NO_PROBABILITY)


def _a_name(longest: int) -> str:
    return f"text of 1 to {longest} characters, or an integer"
