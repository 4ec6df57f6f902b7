"""Our reader, on bodies that Protobuf's own library wrote."""

import random
import uuid
from base64 import b64encode
from contextlib import suppress
from functools import cache

import pytest
from google.protobuf import json_format, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message import DecodeError

from betastream.decode.binary.protobuf_schema import plan_protobuf
from betastream.decode.binary.schemas import HEADER
from betastream.decode.packed import Values
from betastream.registry.protoc import compile_proto
from tests.decode.binary import check_damage_is_contained, rows_of, through
from tests.decode.decoding import assignment, facts_in, link, outcome, reasons, record
from tests.decode.test_registry import framed
from tests.decode.test_sources import HOUR, TEN
from tests.support import create_topic, get_snapshot, send, wait_for

USER = 'syntax = "proto3"; package people; message User { string id = 1; }'
SHOP = """
syntax = "proto3";
package shop;
import "people/user.proto";
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";

message Seen {
  enum Arm { control = 0; blue = 1; }
  string experiment = 1 [(confluent.field_meta) = { tags: ["PII"] }];
  people.User user = 2;
  Arm arm = 3;
  google.protobuf.Timestamp timestamp = 4;
  double probability = 5;
  string group = 6;
}
message Order {
  map<string, string> labels = 1;
  message Paid {
    int64 unit = 1;
    bool success = 2;
    int64 timestamp = 3;
    optional bool checked = 4;
    google.protobuf.BoolValue wrapped = 5;
    google.type.Date day = 6;
    confluent.type.Decimal number = 7;
  }
}
message Track {
  string event = 1;
  string user_id = 2;
  google.protobuf.Struct properties = 3;
}
"""
FIRST, PAID, TRACK = b"\0", b"\4\2\0", b"\2\4"
SEEN = 'kind = "assignment"\nunit = "user.id"'


@cache
def classes(text):
    return message_factory.GetMessages(
        FileDescriptorSet.FromString(compile_proto(text, {"people/user.proto": USER})).file
    )


def written(name, text=SHOP, **fields):
    outer, _, inner = name.partition("/")
    kind = getattr(classes(text)[outer], inner) if inner else classes(text)[outer]
    return json_format.ParseDict(fields, kind()).SerializeToString()


@pytest.fixture
def read(registry):
    def run(settings, values, text=SHOP, name="people/user.proto"):
        references = [{"name": name, "subject": "user", "version": 2}]
        registry.schemas["/subjects/user/versions/2"] = {"schema": USER, "schemaType": "PROTOBUF"}
        registry.schemas["/schemas/ids/1"] = {
            "schema": text,
            "schemaType": "PROTOBUF",
            "references": references,
        }
        return through(registry, settings, [framed(1, v) if isinstance(v, bytes) else v for v in values])

    return run


def test_a_second_id_that_is_not_sent_links_nobody(read):
    text = (
        'syntax = "proto3"; message Paid { string unit = 1; int64 same_as = 2; optional bool success = 3; }'
    )
    events = [{"unit": "u", "success": False}, {"unit": "u", "sameAs": 7}]
    decoded = read('kind = "outcome"', [FIRST + written("Paid", text, **event) for event in events], text)
    assert facts_in(decoded) == [outcome("u", False), *link("u", "7")]


def test_a_message_with_a_reference_is_read_and_a_broken_one_is_rejected_alone(read):
    least = {"experiment": "e", "user": {"id": "u"}}
    full = written("shop.Seen", **least, arm="blue", timestamp="2026-01-05T10:00:00.123456Z", probability=0.5)
    headed = [record(full, headers=[(HEADER, framed(1, indexes))]) for indexes in (FIRST, b"")]
    values = [FIRST + full, FIRST + full[:-1], b"\2\x10" + full, b"", b"\2\0" + written("shop.Seen", **least)]
    decoded = read(SEEN, values + headed)
    blue = assignment("e", "u", "blue", TEN + 123, 0.5)
    assert facts_in(decoded) == [blue, assignment("e", "u", "control"), blue, blue]
    assert reasons(decoded) == dict.fromkeys((1, 2, 3), "malformed")


def test_a_field_that_is_not_sent_has_its_default_unless_it_can_tell_unset_from_that(read):
    sent = [
        {},
        {"unit": 7, "success": True, "timestamp": TEN, "checked": False},
        {"unit": 8, "wrapped": False},
    ]
    values = [PAID + written("shop.Order/Paid", **fields) for fields in sent]
    assert facts_in(read('kind = "outcome"', values)) == [
        outcome("0", False),
        outcome("7", True, time_ms=TEN),
        outcome("8", False),
    ]
    decoded = read('kind = "outcome"\nsuccess = ["checked", "wrapped"]', values)
    assert facts_in(decoded) == [outcome("7", False, time_ms=TEN), outcome("8", False)]
    assert reasons(decoded) == {0: "missing_field"}


def test_proto2_gives_only_the_defaults_that_it_declares(read):
    text = (
        'syntax = "proto2"; message M { optional string unit = 1; optional bool success = 2 [default = true];'
    )
    text += " optional int32 metric = 3; optional group G = 4 { optional string unit = 1; } }"
    body = written("M", text, unit="u", g={"unit": "grouped"})
    assert facts_in(read('kind = "outcome"', [FIRST + body], text)) == [outcome("u", True)]


def test_kafka_connects_dates_and_decimals_are_read(read):
    number = {"value": b64encode((1700).to_bytes(2)).decode(), "precision": 9, "scale": 2}
    body = written("shop.Order/Paid", number=number, day={"year": 2026, "month": 1, "day": 5})
    decoded = read('kind = "outcome"\nunit = "number"\ntimestamp = "day"', [PAID + body])
    assert facts_in(decoded) == [outcome("17", False, time_ms=TEN - 10 * HOUR)]


def test_a_preset_finds_fields_by_their_json_names_and_in_a_struct(read):
    properties = {"other": [1, {"a": None}], "experiment_id": None, "experimentId": "e", "variationId": 1}
    body = written("shop.Track", event="Experiment Viewed", user_id="u", properties=properties)
    decoded = read('preset = "segment"\nunit = "userId"', [TRACK + body])
    assert facts_in(decoded) == [assignment("e", "u", "1")]


def test_a_map_that_the_registry_spells_out_is_still_a_map(read):
    entry = "message LabelsEntry { option map_entry = true; string key = 1; string value = 2; }"
    text = f'syntax = "proto3"; message Order {{ repeated .Order.LabelsEntry labels = 1; {entry} }}'
    body = written("shop.Order", labels={"unit": "u", "units": "x"})
    decoded = read('kind = "outcome"\nunit = "labels.unit"\nsuccess = true', [FIRST + body], text)
    assert facts_in(decoded) == [outcome("u", True)]


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        (SHOP, "other.proto", "people/user.proto"),
        (USER, "../../user.proto", "outside"),
        (USER, "confluent", "file"),
    ],
)
def test_a_schema_that_does_not_compile_rejects_its_records_and_says_why(read, text, name, cause):
    (rejection,) = read(SEEN, [FIRST], text, name).rejections
    assert rejection.reason == "unknown_schema"
    assert cause in rejection.detail


RANGES = {
    **dict.fromkeys(("int32", "sint32", "sfixed32"), (0, 1, -1, 2**31 - 1, -(2**31))),
    **dict.fromkeys(("int64", "sint64", "sfixed64"), (0, 1, -1, 2**63 - 1, -(2**63))),
    **dict.fromkeys(("uint32", "fixed32"), (0, 1, 2**32 - 1)),
    **dict.fromkeys(("uint64", "fixed64"), (0, 1, 2**64 - 1)),
    **dict.fromkeys(("float", "double"), (0, 0.25, -3e9)),
    "bool": (False, True),
    "string": ("", "é", "x" * 200),
}
FIELDS = " ".join(f"{kind} a_{kind} = {100 * place};" for place, kind in enumerate(RANGES, 1))
NESTED = "M inner = 1; map<string, M> map = 2; repeated int32 list = 3;"
ALL = f'syntax = "proto3"; message M {{ {FIELDS} {NESTED} }}'


def random_fields(rng, depth):
    fields = {f"a_{kind}": rng.choice(values) for kind, values in RANGES.items()} | {"list": [1, 2]}
    if depth:
        fields["inner"] = random_fields(rng, depth - 1)
        fields["map"] = {key: random_fields(rng, depth - 1) for key in rng.sample(["k", "kk", "j", ""], 2)}
    return {name: value for name, value in fields.items() if rng.random() < 0.7}


def value_at(message, keys):
    for key in keys:
        if message is None or (key == "inner" and not message.HasField(key)):
            return None
        message = message.get(key) if key == "k" else getattr(message, key)
    return None if message == "" or (isinstance(message, float) and message - message != 0) else message


def test_random_messages_are_read_as_the_library_reads_them():
    rng, kind = random.Random(0), classes(ALL)["M"]
    places = [(), ("inner",), ("map", "k"), ("inner", "map", "k")]
    paths = [(*place, f"a_{name}") for place in places for name in RANGES]
    plan = plan_protobuf(compile_proto(ALL, {}), paths, ())

    def expected(value):
        message = kind.FromString(value[1:])
        return {keys: value_at(message, keys) for keys in paths}

    values = [FIRST + written("M", ALL, **random_fields(rng, 2)) for _ in range(300)]
    assert rows_of(plan.read(Values.of(values), 0), paths) == dict(enumerate(map(expected, values)))

    agreed = []
    for value, row in check_damage_is_contained(rng, plan, values * 10, paths).items():
        with suppress(DecodeError):  # the library also checks the fields that we step over
            agreed.append(row == expected(value))
    assert sum(agreed) == len(agreed) > 100


def test_a_worker_reads_protobuf_whose_schema_is_named_in_a_header(brokers, name, start_worker, registry):
    text = 'syntax = "proto3"; message M { string experiment = 1; string unit = 2; bool arm = 3; }'
    guid = uuid.uuid4()
    registry.schemas[f"/schemas/guids/{guid}"] = {"schema": text, "schemaType": "PROTOBUF"}
    create_topic(brokers, topic := f"{name}-seen")
    bodies = [written("M", text, experiment="e", unit=f"u{n}", arm=n < 2) for n in range(5)]
    send(brokers, topic, bodies, headers=[(HEADER, b"\1" + guid.bytes + FIRST)])
    worker = start_worker(f'[[sources]]\ntopic = "{topic}"\nkind = "assignment"\nregistry = "{registry.url}"')

    def assigned():
        return {arm["arm"]: arm["assigned"] for arm in (get_snapshot(worker, "e") or {}).get("arms", ())}

    wait_for(lambda: assigned() == {"true": 2, "false": 3})
