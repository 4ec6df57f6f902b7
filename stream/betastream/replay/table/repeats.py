"""Settles which row decides where a unit has several, and their outcomes disagree."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from betastream.decode.rejections import quote
from betastream.definitions.model import Definitions
from betastream.errors import BetastreamError
from betastream.model.facts import SUCCESS, TIMELESS
from betastream.replay.batch import Batch, unit_keys
from betastream.replay.table.layout import Choice

_OUTCOME = np.dtype(
    [
        ("key", "u8"),
        ("unit_high", "u8"),
        ("time_ms", "i8"),
        ("row_ms", "i8"),
        ("success", "?"),
        ("conversion", "?"),
        ("batch", "i4"),
        ("row", "i4"),
    ]
)
_DECIDERS = {"first": "their first row", "last": "their last row", "any": "any success"}


def settled(batches: Iterable[Batch], choice: Choice | None, definitions: Definitions) -> Iterator[Batch]:
    """A table's outcomes wait until all its rows are read. Those that are overruled go no further."""
    held: list[Batch] = []
    keys, outcomes = [], []
    for batch in batches:
        if batch.ids is None:
            yield batch
            continue
        keys.append(unit_keys(batch.parts[0].block))
        outcomes.append(_outcomes(batch, len(held), definitions))
        held.append(replace(batch, parts=batch.parts[-2:]))
        yield replace(batch, parts=batch.parts[:-2])
    if not held:
        return
    ordered = np.sort(np.concatenate(keys))
    several = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    overruled = [np.zeros(len(each), bool) for each in outcomes]
    if len(several):
        held[0].report.notes.append(f"units with several rows, which count once: {len(several):,}")
        ends = np.cumsum([len(each) for each in outcomes])
        overruled = np.split(_overruled(np.concatenate(outcomes), choice, held), ends[:-1])
    for batch, dropped in zip(held, overruled, strict=True):
        echoes, own = batch.parts
        yield replace(
            batch, parts=[own.keep(~dropped), echoes.keep(~np.isin(echoes.rows, own.rows[dropped]))]
        )


def _outcomes(batch: Batch, number: int, definitions: Definitions) -> NDArray[Any]:
    enrolled, answered = batch.parts[0], batch.parts[-1]
    facts, names = answered.block.facts, answered.block.names
    outcomes = np.zeros(len(facts), _OUTCOME)
    outcomes["key"], outcomes["batch"], outcomes["row"] = unit_keys(answered.block), number, answered.rows
    outcomes["unit_high"], outcomes["time_ms"] = facts["unit_high"], facts["time_ms"]
    outcomes["success"] = facts["kind"] & SUCCESS
    rows_ms = np.zeros(len(batch.lines), np.int64)
    rows_ms[enrolled.rows] = enrolled.block.facts["time_ms"]
    outcomes["row_ms"] = rows_ms[answered.rows]
    converts = np.zeros(len(names), bool)
    for code in np.bincount(facts["experiment"]).nonzero()[0].tolist():
        metric = names[facts["label"][0]]  # a table has one
        converts[code] = definitions.experiment(names[code]).metric(metric).missing == "failure"
    outcomes["conversion"] = converts[facts["experiment"]]
    return outcomes


def _overruled(outcomes: NDArray[Any], choice: Choice | None, held: list[Batch]) -> NDArray[np.bool_]:
    """A unit's outcomes are tied if they are of one time, and all of them are if any has no time."""
    overruled = np.zeros(len(outcomes), bool)
    keys, success = outcomes["key"], outcomes["success"]
    places = np.flatnonzero(np.isin(keys, np.intersect1d(keys[success], keys[~success])))
    if not len(places):
        return overruled
    rows = outcomes[places]
    undated = np.isin(rows["key"], rows["key"][rows["time_ms"] == TIMELESS])
    rows["time_ms"][undated] = TIMELESS
    order = np.lexsort([rows[field] for field in ("row_ms", "time_ms", "unit_high", "key")])
    rows, places = rows[order], places[order]
    success = rows["success"]
    new_unit = np.append(True, rows[["key", "unit_high"]][1:] != rows[["key", "unit_high"]][:-1])
    new_tie = new_unit | np.append(True, np.diff(rows["time_ms"]) != 0)
    unit, tie, starts = new_unit.cumsum() - 1, new_tie.cumsum() - 1, np.flatnonzero(new_tie)
    mixed = np.logical_or.reduceat(success, starts) & np.logical_or.reduceat(~success, starts)
    # After an outcome that is surely not early, a tie decides nothing unless failures are passed over.
    belongs = rows["time_ms"] >= np.minimum.reduceat(rows["row_ms"], np.flatnonzero(new_unit))[unit]
    matters = mixed & (new_unit[starts] | ~belongs[starts - 1] | rows["conversion"][starts])
    if choice is None and len(unsettled := np.flatnonzero(matters & ~rows["conversion"][starts])):
        first = unsettled[np.lexsort([rows[field][starts[unsettled]] for field in ("row", "batch")])[0]]
        raise BetastreamError(_refusal(rows[tie == first], len(np.unique(unit[starts[unsettled]])), held))
    deciding = {"first": success[starts], "last": success[np.append(starts[1:], len(rows)) - 1]}
    overruled[places] = mixed[tie] & (success != deciding.get(choice or "any", mixed)[tie])
    if disagreeing := len(np.unique(unit[starts[matters]])):
        note = f"units whose rows disagree, decided by {_DECIDERS[choice or 'any']}: {disagreeing:,}"
        held[0].report.notes.append(note)
    return overruled


def _refusal(tied: NDArray[Any], units: int, held: list[Batch]) -> str:
    won, lost = (tied[tied["success"] == success][0] for success in (True, False))
    won_line, lost_line = (held[each["batch"]].lines[each["row"]] for each in (won, lost))
    batch = held[won["batch"]]
    assert batch.ids is not None
    place, more = batch.report.place, f" The rows of {units:,} units disagree in all." * (units > 1)
    return (
        f"{batch.report.name}: unit {quote(batch.ids[won['row']].as_py())} is a success on "
        f"{place} {won_line} and a failure on {place} {lost_line}, and no outcome time orders them.{more} "
        "Say which row decides with --repeats first, --repeats last or --repeats any (a success in any row)"
    )
