"""Our reader, on bodies that fastavro wrote."""

import io
import json
import random
from base64 import b64encode
from datetime import date
from decimal import Decimal
from itertools import count, product

import fastavro
import pytest

from betastream.decode.binary.avro_schema import plan_avro
from betastream.decode.packed import Values
from betastream.model import limits
from tests.decode.binary import check_damage_is_contained, rows_of, through
from tests.decode.decoding import ASSIGNMENT, assignment, erasure, facts_in, link, outcome, reasons
from tests.decode.test_registry import framed
from tests.decode.test_sources import HOUR, TEN

KIND = 'kind = "assignment"\n'
STRINGS = dict.fromkeys(ASSIGNMENT, "string")
PLAIN = assignment("e", "u", "a")


def a_record(name="Event", /, **fields):
    return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def logical(kind, name, **rest):
    return {"type": kind, "logicalType": name, **rest}


def written(schema, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return body.getvalue()


def read(registry, schema, bodies, settings=KIND, **reply):
    registry.schemas["/schemas/ids/1"] = {"schema": json.dumps(schema), **reply}
    return through(registry, settings, [framed(1, body) for body in bodies])


def test_links_and_erasures_are_read(registry):
    text, flag = ["null", "string"], ["null", "boolean"]
    schema = a_record(
        experiment=text, unit="string", arm=text, same_as=["null", "long"], withdrawn=flag, erase=flag
    )
    events = [ASSIGNMENT, {"unit": "u", "same_as": 7}, {"unit": "v", "withdrawn": True, "erase": True}]
    decoded = read(registry, schema, [written(schema, event) for event in events])
    assert facts_in(decoded) == [PLAIN, erasure("v"), *link("u", "7")]


def test_a_union_of_references_gives_the_events_of_each(registry):
    seen, other = a_record("shop.Seen", **STRINGS), a_record("shop.Other", unit="long")
    for name, schema in {"seen": seen, "other": other}.items():
        registry.schemas[f"/subjects/{name}/versions/1"] = {"schema": json.dumps(schema)}
    references = [{"name": name, "subject": name, "version": 1} for name in ("seen", "other")]
    values = [("shop.Seen", ASSIGNMENT), ("shop.Other", {"unit": 1}), None]
    bodies = [written([other, seen, "null"], value) for value in values]
    schema = ["shop.Other", "shop.Seen", "null"]
    decoded = read(registry, schema, bodies, KIND + 'has = "arm"', references=references)
    assert facts_in(decoded) == [PLAIN]
    assert reasons(decoded) == {2: "malformed"}


@pytest.mark.parametrize(
    ("declared", "wire", "value"),
    [
        (logical("long", "timestamp-millis"), "long", 2**63 - 1),
        (logical("int", "date"), "int", -(2**31)),
        (logical("string", "uuid"), "string", "no uuid"),
        (logical("bytes", "decimal", precision=2, scale=9), "bytes", b"\x7f" * 500),
        (logical("bytes", "decimal", scale="two"), "bytes", b"1"),
        (logical("string", "timestamp-millis"), "string", "today"),
        (logical("long", ["odd"]), "long", 1),
        ("string", "bytes", b"\xff"),
        ("double", "double", float("nan")),
    ],
)
def test_nothing_in_a_field_that_is_not_read_matters(registry, declared, wire, value):
    schema = a_record(odd=declared, **STRINGS)
    for field in schema["fields"]:
        field["default"] = None
    body = written(a_record(odd=wire, **STRINGS), ASSIGNMENT | {"odd": value})
    assert facts_in(read(registry, schema, [body])) == [PLAIN]


@pytest.mark.parametrize(
    ("kind", "value", "time_ms"),
    [
        (logical("long", "timestamp-millis"), TEN, TEN),
        (logical("long", "timestamp-millis"), 1_001, 1_001),
        (logical("long", "local-timestamp-micros"), TEN * 1_000 + 999, TEN),
        (logical("long", "timestamp-nanos"), TEN * 1_000_000, TEN),
        (logical("int", "date"), date(2026, 1, 5), TEN - 10 * HOUR),
        (logical("long", "timestamp-millis"), 10**15, "future_time"),
        (logical("int", "time-millis"), HOUR, "invalid_field"),
    ],
)
def test_a_logical_time_is_read_in_its_own_unit(registry, kind, value, time_ms):
    schema = a_record(timestamp=["null", kind], **STRINGS)
    decoded = read(registry, schema, [written(schema, ASSIGNMENT | {"timestamp": value})])
    assert [fact[4] for fact in facts_in(decoded)] + list(reasons(decoded).values()) == [time_ms]


def test_debeziums_decimals_are_numbers(registry):
    scaled = a_record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    row = a_record("Value", unit=scaled, success=logical("bytes", "decimal", precision=3, scale=2))
    schema = a_record(before=["null", row], after=["null", "Value"], op="string")
    after = {"unit": {"scale": 1, "value": (170).to_bytes(2)}, "success": Decimal("1.00")}
    body = written(schema, {"before": None, "after": after, "op": "c"})
    decoded = read(registry, schema, [body], 'kind = "outcome"\npreset = "debezium"')
    assert facts_in(decoded) == [outcome("17", True)]


def test_a_path_runs_into_a_map_or_the_json_in_a_string(registry):
    schema = a_record(p=["string", {"type": "map", "values": ["null", "string"]}], **STRINGS)
    values = [{"x": "y", "group": "m"}, '{"group": "j"}', {}, "text", '{"group']
    bodies = [written(schema, ASSIGNMENT | {"p": value}) for value in values]
    decoded = read(registry, schema, bodies, KIND + 'group = "p.group"')
    assert [fact[6] for fact in facts_in(decoded)] == ["m", "j", None, None]
    assert reasons(decoded) == {4: "invalid_field"}


def test_a_value_may_be_an_array_of_events_in_blocks(registry):
    event = written(a_record(**STRINGS), ASSIGNMENT)
    sized_block = written("long", -2) + written("long", 2 * len(event)) + event * 2
    bodies = [written("long", 50) + event * 50 + sized_block + b"\0", sized_block, b"\2" + event + b"\0"]
    decoded = read(registry, {"type": "array", "items": a_record(**STRINGS)}, bodies)
    assert facts_in(decoded) == [PLAIN] * 53
    assert reasons(decoded) == {1: "malformed"}
    assert list(decoded.origins[0]) == [0] * 52 + [2]


def test_a_body_past_a_limit_is_refused(registry):
    schema = a_record(nulls={"type": "array", "items": "null"}, next=["null", "Event"], **STRINGS)
    tail = written(a_record(**STRINGS), ASSIGNMENT)
    endless, deep = written("long", 2**60) + b"\0\0" + tail, b"\0\2" * 300 + b"\0\0" + tail * 301
    large = b"\0\0" + written(a_record(**STRINGS), ASSIGNMENT | {"arm": "a" * limits.RECORD_BYTES})
    decoded = read(registry, schema, [endless, deep, large, b"\0\2\0\0" + tail * 2])
    assert reasons(decoded) == {0: "too_large", 1: "too_deep", 2: "too_large"}
    assert facts_in(decoded) == [PLAIN]


@pytest.mark.parametrize(
    "schema", ["Nameless", {"type": "record"}, 7, a_record(a={"type": "fixed", "name": "F", "size": -1})]
)
def test_a_schema_that_is_not_avro_rejects_its_records(registry, schema):
    assert reasons(read(registry, schema, [b""])) == {0: "unknown_schema"}


def random_type(rng, depth, names, kind=None):
    """A schema, and a function that makes a value of it."""
    simple = {
        "null": lambda: None,
        "boolean": lambda: rng.random() < 0.5,
        "long": lambda: rng.choice([0, -1, 300, 2**63 - 1, -(2**63)]),
        "double": rng.random,
        "string": lambda: rng.choice(["", "é", "x" * 200]),
        "bytes": lambda: rng.randbytes(3),
    }
    kind = kind or rng.choice([*simple, "enum", "fixed", *["record", "map", "array", "union"] * depth])
    if kind in simple:
        return kind, simple[kind]
    if kind == "enum":
        return {"type": kind, "name": next(names), "symbols": ["A", "B"]}, lambda: rng.choice("AB")
    if kind == "fixed":
        return {"type": kind, "name": next(names), "size": 2}, lambda: rng.randbytes(2)
    if kind == "union":
        kinds = rng.sample(["null", "long", "string", "array", rng.choice(["map", "record"])], 3)
        branches, makers = zip(*(random_type(rng, depth - 1, names, each) for each in kinds), strict=True)
        return list(branches), lambda: rng.choice(makers)()
    if kind == "record":
        fields = {key: random_type(rng, depth - 1, names) for key in rng.sample("abcd", 3)}
        schema = a_record(next(names), **{key: inner for key, (inner, _) in fields.items()})
        return schema, lambda: {key: make() for key, (_, make) in fields.items()}
    inner, make = random_type(rng, depth - 1, names)
    if kind == "array":
        return {"type": kind, "items": inner}, lambda: [make() for _ in range(rng.randrange(3))]
    return {"type": kind, "values": inner}, lambda: {key: make() for key in rng.sample("abcd", 2)}


def value_at(value, keys):
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return "nested" if isinstance(value, dict | list) else value


@pytest.mark.parametrize("seed", range(60))
def test_random_schemas_are_read_as_they_were_written(seed):
    rng = random.Random(seed)
    schema, make = random_type(rng, 4, (f"T{n}" for n in count()), rng.choice(["record", "map"]))
    paths = rng.sample([keys for length in (1, 2, 3) for keys in product("abc", repeat=length)], 25)
    plan = plan_avro([json.dumps(schema)], paths)
    values = [make() for _ in range(40)]
    bodies = [written(schema, value) for value in values]
    expected = [{keys: value_at(value, keys) for keys in paths} for value in values]
    assert rows_of(plan.read(Values.of(bodies), 0), paths) == dict(enumerate(expected))
    check_damage_is_contained(rng, plan, bodies * 5, paths)
