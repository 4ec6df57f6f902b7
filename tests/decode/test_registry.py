import asyncio
import io
import json
import ssl
import uuid
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import fastavro
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from betastream.decode.binary.schemas import HEADER
from betastream.decode.decoder import SchemasNeeded
from betastream.errors import BetastreamError
from betastream.registry.client import decode_now, fetch_schemas
from tests.decode.decoding import NOW_MS, assignment, decode, decoder_for, facts_in, reasons, record
from tests.decode.test_sources import TEN, example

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
        "/schemas/ids/3": {"schema": "<schema/>", "schemaType": "XML"},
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


def test_a_token_goes_with_confluents_cluster_and_pool(decoder, registry, monkeypatch):
    registry.authorization = "Bearer abc"
    for name, value in {"TOKEN": "abc", "LOGICAL_CLUSTER": "lsrc-1", "IDENTITY_POOL_ID": "pool-2"}.items():
        monkeypatch.setenv(f"BETASTREAM_REGISTRY_{name}", value)
    assert facts_in(read(decoder, [as_avro(1)])) == [EXPECTED]
    sent = registry.last_headers
    assert (sent["target-sr-cluster"], sent["Confluent-Identity-Pool-Id"]) == ("lsrc-1", "pool-2")


def in_header(frame, body):
    return record(body, headers=[("trace", b"1"), (HEADER, frame)])


def test_a_schema_id_in_a_header_is_read_whatever_the_body_starts_with(decoder, registry):
    guid = uuid.uuid4()
    registry.schemas[f"/schemas/guids/{guid}"] = registry.schemas["/schemas/ids/1"]
    body = as_avro(1)[5:]
    # An empty string is a zero byte, which also starts a frame.
    nameless = [in_header(b"\1" + guid.bytes, b"\0\2\6%03d" % n + body[-9:]) for n in range(300)]
    values = [in_header(b"\1" + guid.bytes, body), in_header(framed(1, b""), body), as_avro(1)]
    values += [in_header(framed(2, b""), AS_JSON.value), in_header(b"junk", body), in_header(b"junk", None)]
    decoded = read(decoder, values + nameless)
    assert facts_in(decoded) == [EXPECTED] * 4
    assert reasons(decoded) == {4: "malformed"} | dict.fromkeys(range(6, 306), "invalid_field")
    assert len(registry.asked) == 3


def test_a_registry_that_has_no_guids_does_not_hold_a_worker_up(decoder, registry):
    value = in_header(b"\1" + bytes(16), b"x")
    registry.outages = [(404, {"error_code": 404})]
    with pytest.raises(BetastreamError, match="status 404"):
        read(decoder, [value])
    registry.outages, registry.schemas["/schemas/types"] = [(404, {"error_code": 404})], ["JSON", "AVRO"]
    assert reasons(read(decoder, [value])) == {0: "unknown_schema"}


def bare_certificate(name, key, issuer_key, extension):
    """As `openssl x509 -req` makes them, with no key identifiers and no key usage."""
    now = datetime.now(UTC)
    issuer, subject = (x509.Name.from_rfc4514_string(f"CN={each}") for each in ("authority", name))
    builder = x509.CertificateBuilder(
        issuer, subject, key.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(1)
    )
    signed = builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(serialization.Encoding.PEM)


def test_a_private_authority_is_trusted_under_the_strict_defaults_of_newer_pythons(
    decoder, registry, monkeypatch, tmp_path
):
    authority, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    address = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    private = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    served, trusted = tmp_path / "served.pem", tmp_path / "trusted.pem"
    served.write_bytes(bare_certificate("registry", key, authority, address) + key.private_bytes(*private))
    trusted.write_bytes(
        bare_certificate("authority", authority, authority, x509.BasicConstraints(True, None))
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(served)
    registry.socket = tls.wrap_socket(registry.socket, server_side=True)

    def strict(default=ssl.create_default_context, **options):
        context = default(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", strict)
    decoder = decoder_for(CONFIG.replace("registry.example.com", f"127.0.0.1:{registry.server_port}"))
    with pytest.raises(BetastreamError, match="is not trusted"):
        read(decoder, [as_avro(1)])
    monkeypatch.setenv("BETASTREAM_REGISTRY_CA_FILE", str(trusted))
    assert facts_in(read(decoder, [as_avro(1)])) == [EXPECTED]
