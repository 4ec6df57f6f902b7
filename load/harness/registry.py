"""Our events as Avro and as Protobuf, and a Schema Registry on loopback that knows both."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import fastavro
import orjson
from google.protobuf import message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorSet

from betastream.registry.protoc import compile_proto

AVRO_ID, PROTOBUF_ID = 1, 2
_AVRO_FIELDS = {
    "experiment": "string",
    "unit": "string",
    "timestamp": {"type": "long", "logicalType": "timestamp-millis"},
    "arm": ["null", "string"],
    "probability": ["null", "double"],
    "success": ["null", "boolean"],
}
AVRO = {
    "type": "record",
    "name": "Event",
    "fields": [{"name": n, "type": t} for n, t in _AVRO_FIELDS.items()],
}
_PARSED_AVRO = fastavro.parse_schema(AVRO)
_PROTOBUF = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Event {
  string experiment = 1; string unit = 2; google.protobuf.Timestamp timestamp = 3;
  string arm = 4; double probability = 5; bool success = 6;
}
"""
_REPLIES = {
    f"/schemas/ids/{AVRO_ID}": {"schema": orjson.dumps(AVRO).decode()},
    f"/schemas/ids/{PROTOBUF_ID}": {"schemaType": "PROTOBUF", "schema": _PROTOBUF},
}


@cache
def descriptors() -> bytes:
    return compile_proto(_PROTOBUF, {})


@cache
def _message() -> Any:
    return message_factory.GetMessages(FileDescriptorSet.FromString(descriptors()).file)["Event"]


def as_avro(event: dict[str, Any]) -> bytes:
    body = io.BytesIO()
    fastavro.schemaless_writer(body, _PARSED_AVRO, _dated(event))
    return AVRO_ID.to_bytes(5) + body.getvalue()


def as_protobuf(event: dict[str, Any]) -> bytes:
    body: bytes = _message()(**_dated(event)).SerializeToString()
    return PROTOBUF_ID.to_bytes(5) + b"\0" + body


ENCODINGS = {"avro": as_avro, "protobuf": as_protobuf}


def _dated(event: dict[str, Any]) -> dict[str, Any]:
    return event | {"timestamp": datetime.fromisoformat(event["timestamp"])}


def sources(url: str, assignments: str, outcomes: str) -> str:
    """Definitions that read those two topics through a registry."""
    return "".join(
        f'[[sources]]\ntopic = "{topic}"\nkind = "{kind}"\nregistry = "{url}"\n'
        for kind, topic in (("assignment", assignments), ("outcome", outcomes))
    )


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        reply = _REPLIES.get(self.path.partition("?")[0])
        self.send_response(200 if reply else 404)
        self.end_headers()
        self.wfile.write(orjson.dumps(reply or {"error_code": 40403}))

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serving() -> Iterator[str]:
    """Gives its URL."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
