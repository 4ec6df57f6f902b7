"""Runs the decoder on made-up records, and shows its facts as plain values."""

from dataclasses import dataclass

import orjson
from xxhash import xxh3_128_digest

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.model import facts as fact

NOW_MS = 1_800_000_000_000  # 2027-01-15T08:00:00Z
RECORD_MS = NOW_MS - 1_000
ASSIGNMENT = {"experiment": "e", "unit": "u", "arm": "a"}
OUTCOME = {"unit": "u", "success": True}


@dataclass
class Record:
    value: bytes | None
    headers: tuple = ()
    timestamp: int | None = RECORD_MS
    key: bytes | None = None
    offset: int = 0


def record(value, **rest):
    if isinstance(value, Record):
        return value
    return Record(value if value is None or isinstance(value, bytes) else orjson.dumps(value), **rest)


def decoder_for(config="", names=None):
    definitions = parse_definitions(config)
    return Decoder(definitions, names or Names(definitions), "assignments", "outcomes")


def decode(topic, values, config="", decoder=None):
    return (decoder or decoder_for(config)).decode(topic, [record(value) for value in values], NOW_MS)


def reasons(decoded):
    return {rejection.index: rejection.reason for rejection in decoded.rejections}


def facts_in(decoded):
    """In the shape that `assignment` and `outcome` give."""
    return [_plain(row, block.names) for block in decoded.blocks for row in block.facts]


def assignment(experiment, unit, arm, time_ms=RECORD_MS, probability=None, group=None, withdrawn=False):
    chance = None if probability is None else round(probability, 5)
    return ("assignment", experiment, _digest(unit), arm, time_ms, chance, group, withdrawn)


def outcome(unit, success, experiment=None, metric="default", time_ms=None, arm=None, correction=False):
    when = ("record", RECORD_MS) if time_ms is None else ("own", time_ms)
    return ("outcome", _digest(unit), success, experiment, metric, when, arm, correction)


def link(unit, other):
    """Its two ends."""
    return [("link", _digest(one), _digest(two)) for one, two in ((unit, other), (other, unit))]


def erasure(unit):
    return ("erasure", _digest(unit))


def _digest(unit):
    return xxh3_128_digest(unit.encode())


def _plain(row, names):
    experiment, arm, label = (names[row[field]] or None for field in fact.NAME_FIELDS)
    unit, kind, time_ms = (
        row["unit_high"].tobytes() + row["unit_low"].tobytes(),
        row["kind"],
        int(row["time_ms"]),
    )
    if kind == fact.OUTCOME | fact.LINKED:
        return ("link", unit, row["time_ms"].tobytes() + row["version"]["source"].tobytes())
    if kind == fact.WITHDRAWN | fact.ERASED and not experiment:
        return ("erasure", unit)
    if kind & fact.OUTCOME:
        when = ("record" if kind & fact.UNSTATED else "own", time_ms)
        success, correction = bool(kind & fact.SUCCESS), bool(kind & fact.CORRECTION)
        return ("outcome", unit, success, experiment, label, when, arm, correction)
    chance = None if row["probability"] == fact.NO_PROBABILITY else round(float(row["probability"]), 5)
    return ("assignment", experiment, unit, arm, time_ms, chance, label, bool(kind & fact.WITHDRAWN))
