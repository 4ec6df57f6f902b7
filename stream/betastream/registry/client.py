"""Fetches schemas from a Schema Registry, over Confluent's REST API."""

import asyncio
import logging
import os
import ssl
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

import aiohttp
import msgspec

from betastream.decode.binary.avro_schema import plan_avro
from betastream.decode.binary.plan import Plan
from betastream.decode.binary.schemas import SchemaId, SchemaKey, Schemas, SchemasNeeded
from betastream.decode.decoder import Decoded, Decoder
from betastream.decode.packed import Values
from betastream.decode.records import Record
from betastream.errors import BetastreamError

log = logging.getLogger(__name__)

_PREFIX = "BETASTREAM_REGISTRY_"
_TIMEOUT_S = 10
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 5
_NOT_FOUND = (40401, 40402, 40403)  # the registry's own codes: subject, version, schema
_MOST_REFERENCES = 1_000
_GUIDS = "/schemas/guids/"
# Confluent Cloud needs these beside a bearer token.
_ROUTING_HEADERS = {"LOGICAL_CLUSTER": "target-sr-cluster", "IDENTITY_POOL_ID": "Confluent-Identity-Pool-Id"}


class RegistryDown(BetastreamError):
    """It may pass by itself."""


class _Unregistered(Exception):
    """The registry answered, and has no such schema."""


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int
    name: str = ""


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] | None = None


class _Error(msgspec.Struct):
    error_code: int


async def fetch_schemas(decoder: Decoder, needed: set[SchemaKey], wait: bool = True) -> None:
    """Give the decoder what it asked for. With `wait`, a registry that is down is asked until it answers."""
    pause_s = _FIRST_PAUSE_S
    left = list(needed)
    async with _session() as session:
        while left:
            topic, schema_id = left[-1]
            schemas = decoder.schemas[topic]
            try:
                schemas.known[schema_id] = await _fetch(session, schemas, schema_id)
            except _Unregistered:
                schemas.unregistered.add(schema_id)
            except RegistryDown as error:
                if not wait:
                    raise
                if pause_s == _FIRST_PAUSE_S:
                    log.warning("%s; waiting for it", error)
                await asyncio.sleep(pause_s)
                pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
                continue
            left.pop()


async def decode_now(
    decoder: Decoder, topic: str, records: Sequence[Record], now_ms: int, explain: bool = False
) -> Decoded:
    """For commands, which report a registry that is down where a worker would wait."""
    while True:
        try:
            return decoder.decode(topic, records, now_ms, explain)
        except SchemasNeeded as lacking:
            await fetch_schemas(decoder, lacking.needed, wait=False)


async def _fetch(session: aiohttp.ClientSession, schemas: Schemas, schema_id: SchemaId) -> Plan | str | None:
    """As `Schemas.known` holds it."""
    if isinstance(schema_id, int) and schema_id >= 1 << 31:
        raise _Unregistered
    path = f"/schemas/ids/{schema_id}" if isinstance(schema_id, int) else f"{_GUIDS}{schema_id}"
    found = await _get(session, schemas.registry, path)
    if found.schema_type == "JSON":
        return None
    if found.schema_type not in ("AVRO", "PROTOBUF"):
        return f"is {found.schema_type[:20]!r}, and only Avro, Protobuf and JSON are read"
    referred = await _referred(session, schemas.registry, found, set())
    try:
        return await asyncio.to_thread(_plan, found, referred, schemas)
    except ValueError as error:
        return f"is not valid {found.schema_type.title()}: {str(error).strip()!r:.300}"


async def _referred(
    session: aiohttp.ClientSession, registry: str, found: _Schema, seen: set[_Reference]
) -> list[tuple[str, str]]:
    """The name and text of each schema that it refers to, after those that that one refers to."""
    referred = []
    for reference in found.references or ():
        if reference not in seen and len(seen) < _MOST_REFERENCES:
            seen.add(reference)
            path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
            other = await _get(session, registry, path)
            referred += [*await _referred(session, registry, other, seen), (reference.name, other.schema)]
    return referred


def _plan(found: _Schema, referred: list[tuple[str, str]], schemas: Schemas) -> Plan:
    if found.schema_type == "AVRO":
        plan = plan_avro([*(text for _, text in referred), found.schema], schemas.paths)
    else:
        # These need the extra.
        from betastream.decode.binary.protobuf_schema import plan_protobuf
        from betastream.registry.protoc import compile_proto

        plan = plan_protobuf(compile_proto(found.schema, dict(referred)), schemas.paths, schemas.never_zero)
    plan.read(Values.of([]), 0)  # Numba may have to compile the reader, and here that holds nothing else up
    return plan


async def _get(session: aiohttp.ClientSession, registry: str, path: str) -> _Schema:
    try:
        async with session.get(registry + path) as response:
            status, body = response.status, await response.read()
    except aiohttp.ClientConnectorCertificateError as error:
        cause = f"{error.certificate_error}; set {_PREFIX}CA_FILE to trust a private authority"
        raise BetastreamError(f"the Schema Registry at {registry} is not trusted: {cause}") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise RegistryDown(
            f"cannot reach the Schema Registry at {registry} ({type(error).__name__})"
        ) from None
    if status in (401, 403):
        raise BetastreamError(
            f"the Schema Registry at {registry} refused us ({status}): "
            f"check {_PREFIX}USERNAME and {_PREFIX}PASSWORD, or {_PREFIX}TOKEN. Beside a token, "
            f"Confluent Cloud needs {' and '.join(_PREFIX + name for name in _ROUTING_HEADERS)}"
        )
    try:
        if status == 200:
            return msgspec.json.decode(body, type=_Schema)
        # A bare 404 may come from a proxy or a wrong URL, and says nothing about the record.
        if status == 404 and msgspec.json.decode(body, type=_Error).error_code in _NOT_FOUND:
            raise _Unregistered
    except msgspec.DecodeError:
        pass
    if status == 404 and path.startswith(_GUIDS) and await _is_registry(session, registry):
        raise _Unregistered  # it is too old to have GUIDs
    raise RegistryDown(f"the Schema Registry at {registry} gave no schema (status {status})")


async def _is_registry(session: aiohttp.ClientSession, registry: str) -> bool:
    try:
        async with session.get(f"{registry}/schemas/types") as response:
            return response.status == 200 and b'"AVRO"' in await response.read()
    except aiohttp.ClientError, TimeoutError:
        return False


def _session() -> aiohttp.ClientSession:
    """Settings are read afresh each time, so that a rotated secret takes effect."""
    headers = {header: value for name, header in _ROUTING_HEADERS.items() if (value := _secret(name))}
    if token := _secret("TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    elif username := _secret("USERNAME"):
        pair = f"{username}:{_secret('PASSWORD') or ''}"
        headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
    try:
        tls = ssl.create_default_context(cafile=os.environ.get(f"{_PREFIX}CA_FILE"))
    except OSError as error:
        raise BetastreamError(f"cannot load {_PREFIX}CA_FILE: {error}") from error
    # This is the default. Many private authorities fail it, and Kafka's clients accept them.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return aiohttp.ClientSession(
        headers=headers, connector=aiohttp.TCPConnector(ssl=tls), timeout=aiohttp.ClientTimeout(_TIMEOUT_S)
    )


def _secret(name: str) -> str | None:
    path = os.environ.get(f"{_PREFIX}{name}_FILE")
    try:
        return Path(path).read_text().strip() if path else os.environ.get(_PREFIX + name)
    except OSError as error:
        raise BetastreamError(f"cannot read {_PREFIX}{name}_FILE: {error.strerror}") from error
