import asyncio
import io
import json
from datetime import UTC, datetime

import fastavro
import pytest

from betastream.errors import BetastreamError
from betastream.events.decode import SchemasNeeded
from betastream.events.registry import decode_now, fetch_schemas
from tests.events.decoding import NOW_MS, assignment, decode, decoder_for, facts_in, reasons, record
from tests.events.test_sources import TEN, example

TOPIC = "exposures"
CONFIG, (AS_JSON,) = example("Schema Registry")
EXPECTED = assignment("checkout", "u1", "blue", TEN)
USER = {"type": "record", "name": "User", "fields": [{"name": "id", "type": ["null", "string"]}]}


def exposure(user=USER):
    fields = {
        "experiment": "string",
        "user": user,
        "arm": {"type": "enum", "name": "Arm", "symbols": ["control", "blue"]},
        "seen_at": {"type": "long", "logicalType": "timestamp-micros"},
    }
    return {
        "type": "record",
        "name": "Exposure",
        "fields": [{"name": n, "type": t} for n, t in fields.items()],
    }


def framed(schema_id, body):
    return b"\0" + schema_id.to_bytes(4) + body


def as_avro(schema_id):
    body = io.BytesIO()
    row = json.loads(AS_JSON.value) | {"seen_at": datetime.fromtimestamp(TEN / 1000, UTC)}
    fastavro.schemaless_writer(body, exposure(), row)
    return framed(schema_id, body.getvalue())


@pytest.fixture
def decoder(registry):
    registry.schemas |= {
        "/schemas/ids/1": {"schema": json.dumps(exposure())},
        "/schemas/ids/2": {"schema": "{}", "schemaType": "JSON"},
        "/schemas/ids/3": {"schema": "message M {}", "schemaType": "PROTOBUF"},
        "/schemas/ids/4": {
            "schema": json.dumps(exposure("User")),
            "references": [{"name": "User", "subject": "shared/user", "version": 7}],
        },
        "/subjects/shared%2Fuser/versions/7": {"schema": json.dumps(USER)},
    }
    return decoder_for(CONFIG.replace("https://registry.example.com", registry.url))


def read(decoder, values):
    return asyncio.run(decode_now(decoder, TOPIC, [record(value) for value in values], NOW_MS))


def test_avro_and_json_give_the_same_event_and_each_schema_is_fetched_once(decoder, registry):
    values = [as_avro(1), framed(2, AS_JSON.value), AS_JSON.value, as_avro(4)]
    assert facts_in(read(decoder, values)) == facts_in(read(decoder, values)) == [EXPECTED] * 4
    assert len(registry.asked) == 4


def test_records_that_cannot_be_read_are_rejected_alone(decoder):
    values = [as_avro(1)[:-3], as_avro(1) + b"x", framed(3, b""), as_avro(99), b"\0\0", None, as_avro(1)]
    decoded = read(decoder, values)
    assert list(reasons(decoded).values()) == ["malformed"] * 2 + ["unknown_schema"] * 2 + ["malformed"]
    assert facts_in(decoded) == [EXPECTED]
    assert decoded.tally["assignment", "tombstone"] == 1


def test_a_schema_that_is_registered_later_is_found(decoder, registry):
    assert reasons(read(decoder, [as_avro(5)])) == {0: "unknown_schema"}
    registry.schemas["/schemas/ids/5"] = registry.schemas["/schemas/ids/1"]
    assert facts_in(read(decoder, [as_avro(5)])) == [EXPECTED]


def test_a_registry_that_is_down_is_waited_for_with_one_line_in_the_log(decoder, registry, caplog):
    registry.outages = [(404, "a proxy's page"), (503, {}), (None, None)]
    with pytest.raises(SchemasNeeded) as lacking:
        decode(TOPIC, [as_avro(1)], decoder=decoder)
    asyncio.run(fetch_schemas(decoder, lacking.value.needed))
    assert facts_in(decode(TOPIC, [as_avro(1)], decoder=decoder)) == [EXPECTED]
    assert len(caplog.records) == 1


def test_a_command_reports_a_registry_that_is_down(decoder, registry):
    registry.outages = [(503, {})]
    with pytest.raises(BetastreamError, match="status 503"):
        read(decoder, [as_avro(1)])


def test_credentials_come_from_the_environment_or_files_and_are_never_repeated(
    decoder, registry, monkeypatch, tmp_path
):
    registry.authorization = "Basic bWU6aHVudGVyMg=="
    monkeypatch.setenv("BETASTREAM_REGISTRY_USERNAME", "me")
    monkeypatch.setenv("BETASTREAM_REGISTRY_PASSWORD", "hunter1")
    with pytest.raises(BetastreamError, match="refused us") as refusal:
        read(decoder, [as_avro(1)])
    assert "hunter" not in str(refusal.value)

    (tmp_path / "password").write_text("hunter2\n")
    monkeypatch.setenv("BETASTREAM_REGISTRY_PASSWORD_FILE", str(tmp_path / "password"))
    assert facts_in(read(decoder, [as_avro(1)])) == [EXPECTED]

    registry.authorization = "Bearer abc"
    monkeypatch.setenv("BETASTREAM_REGISTRY_TOKEN", "abc")
    assert facts_in(read(decoder, [as_avro(4)])) == [EXPECTED]
