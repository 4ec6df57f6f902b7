"""Reads a table's changes as versions of its rows. The join counts only the latest version of each."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from betastream.decode.fields.events import Events, Rows
from betastream.decode.records import Record
from betastream.decode.rejections import Rejection
from betastream.definitions.mapping import IDS, Source
from betastream.model.facts import (
    FACT,
    OUTCOME,
    ROW,
    TIMELESS,
    UNTRACED,
    VERSION,
    Block,
    Facts,
    hash_units,
    with_versions,
)
from betastream.model.times import NO_TIME, NOT_A_TIME, read_times

NO_ROW = (
    "an update must say which row it changes, and this has no key and no `after.id`: "
    "set `row` in its source to the path of the table's key"
)

_FRAME_BYTES = 5  # a zero and the id of a schema in the registry
# SQL Server's log sequence number is a file, a block and a slot. MySQL numbers its files in their names.
_LOG = re.compile(r"([0-9a-fA-F]{8}):.*|.*\.([0-9]{1,18})")
_POSITION = re.compile(r"[0-9a-fA-F]{8}:([0-9a-fA-F]{8}:[0-9a-fA-F]{4})|([0-9]{1,18})")

Mask = NDArray[np.bool_]


class Changes:
    """Those of one batch that leave a row behind, whether or not it passes the source's filters."""

    def __init__(
        self,
        source: Source,
        columns: dict[str, list[Any]],
        owners: Sequence[int],
        records: Sequence[Record] | None,
        first_line: int,
    ) -> None:
        self._columns = columns
        self._versions = versions = np.zeros(len(owners), VERSION)
        ids = columns["id"]
        if records is None:
            versions["offset"] = first_line + np.array(owners, np.int64)
        else:
            own = list(map(list(records).__getitem__, owners))
            versions["offset"] = list(map(attrgetter("offset"), own))
            ids = [_key(record.key, source) or other for record, other in zip(own, ids, strict=True)]
        ids = [other if one is None else one for one, other in zip(columns["row"], ids, strict=True)]
        seed = xxh3_64_intdigest(source.topic.encode())
        versions["row"] = list(map(partial(xxh3_64_intdigest, seed=seed), _spelt(ids)))
        versions["changed_ms"] = _numbers(columns["changed"], _POSITION)
        versions["log"] = _numbers(columns["log"], _LOG)
        versions["position"] = _numbers(columns["position"], _POSITION)
        versions["step"] = _numbers(columns["step"], _POSITION)
        self._known = _present(ids)
        operations = np.array(columns["op"])
        self._orphaned = (operations == "u") & ~self._known
        self._replacing = (operations != "c") & self._known
        self._untraced = self._replacing & ~_present(columns["former_unit"])
        self._read = np.zeros(len(owners), bool)

    def versioned(self, events: Events, places: Any) -> Events:
        """What `read_events` made of the changes at these places, as versions.

        Where no row is known an insert is a plain outcome, and an update is rejected.
        """
        orphaned = self._orphaned[places[events.rows]]
        rows, refused, links = events.rows[~orphaned], events.rows[orphaned], events.links
        bad = sorted(
            events.rejections + [Rejection(row, "missing_field", NO_ROW) for row in refused.tolist()]
        )
        self._read[places[rows]] = True
        block = Block(
            self._versioned(events.block.facts.compress(~orphaned), places[rows]), events.block.names
        )
        links = links and links.keep(~np.isin(links.rows, refused))
        return replace(events, block=block, rows=rows, rejections=bad, links=links)

    def voids(self, now_ms: int) -> list[tuple[Block, Rows]]:
        """Versions with no outcome, which still replace earlier ones, and the changes that they came from.

        There is one for each id of a change that gave no outcome, and for each that a row was taken from.
        """
        wanted = []
        for field in IDS:
            ids, former = self._columns[field], self._columns[f"former_{field}"]
            moved = np.array([was is not None and was != now for was, now in zip(former, ids, strict=True)])
            wanted += [(ids, ~self._read & (_present(ids) | (field == "unit"))), (former, moved)]
        return [
            self._void(ids, chosen, now_ms)
            for ids, mask in wanted
            if (chosen := mask & self._replacing).any()
        ]

    def _void(self, units: list[Any], chosen: Mask, now_ms: int) -> tuple[Block, Rows]:
        places = np.flatnonzero(chosen)
        facts = np.zeros(len(places), FACT)
        texts = [f"{unit}" if type(unit) in (str, int) else "" for unit in compress(units, chosen)]
        facts["unit_high"], facts["unit_low"] = hash_units(texts).T
        own_ms = read_times(list(compress(self._columns["timestamp"], chosen)))
        changed_ms = self._versions["changed_ms"][places]
        otherwise_ms = np.where(changed_ms > 0, changed_ms, TIMELESS)
        facts["time_ms"] = np.where(np.isin(own_ms, (NO_TIME, NOT_A_TIME)), otherwise_ms, own_ms)
        facts["kind"], facts["read_s"] = OUTCOME, now_ms // 1000
        return Block(self._versioned(facts, places), [""]), places

    def _versioned(self, facts: Facts, places: NDArray[np.int64]) -> Facts:
        facts["kind"] |= self._known[places] * np.uint8(ROW) | self._untraced[places] * np.uint8(UNTRACED)
        return with_versions(facts, self._versions[places])


def _key(key: bytes | None, source: Source) -> bytes | None:
    """Without its schema, which a migration can change while the row stays the same."""
    if key and source.registry and key[0] == 0:
        return key[_FRAME_BYTES:]
    if key and key.startswith(b'{"schema":'):
        return key.partition(b'"payload":')[2].removesuffix(b"}") or key
    return key


def _spelt(ids: list[Any]) -> list[bytes]:
    return [each if type(each) is bytes else f"{each}".encode(errors="replace") for each in ids]


def _present(column: list[Any]) -> Mask:
    return np.array([value is not None for value in column], bool)


def _numbers(column: list[Any], spelling: re.Pattern[str]) -> list[int]:
    """0 for what is none. The spelling's first group is hexadecimal, and its second decimal."""

    def read(value: object) -> int:
        if type(value) is not str or not (found := spelling.fullmatch(value)):
            return 0
        return int(found[1].replace(":", ""), 16) if found[1] else int(found[2])

    return [v if type(v) is int and 0 <= v < 1 << 63 else 0 if v is None else read(v) for v in column]
