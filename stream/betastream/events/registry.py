"""Fetches schemas from a Schema Registry, over Confluent's REST API."""

import asyncio
import io
import logging
import os
import ssl
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec

from betastream.errors import BetastreamError
from betastream.events.decode import Decoded, Decoder
from betastream.events.records import Record
from betastream.events.schemas import SchemaKey, SchemasNeeded, Transcoder

log = logging.getLogger(__name__)

_PREFIX = "BETASTREAM_REGISTRY_"
_TIMEOUT_S = 10
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 5
_NOT_FOUND = (40401, 40402, 40403)  # the registry's own codes: subject, version, schema
_MOST_REFERENCES = 1_000

_to_json = msgspec.json.Encoder(decimal_format="number").encode


class RegistryDown(BetastreamError):
    """It may pass by itself."""


class _Unusable(Exception):
    """The registry answered, and there is no schema that we can read records with."""


class _Reference(msgspec.Struct, frozen=True):
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str = "AVRO"
    references: list[_Reference] | None = None


class _Error(msgspec.Struct):
    error_code: int


async def fetch_schemas(decoder: Decoder, needed: set[SchemaKey], wait: bool = True) -> None:
    """Give the decoder what it asked for. With `wait`, a registry that is down is asked until it answers."""
    pause_s = _FIRST_PAUSE_S
    left = sorted(needed)
    async with _session() as session:
        while left:
            try:
                decoder.schemas.known[left[-1]] = await _transcoder(session, *left[-1])
            except _Unusable as error:
                decoder.schemas.unusable[left[-1]] = f"schema {left[-1][1]} {error}"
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


async def _transcoder(session: aiohttp.ClientSession, registry: str, schema_id: int) -> Transcoder:
    if schema_id >= 1 << 31:
        raise _Unusable("is not a valid id")
    found = await _get(session, registry, f"/schemas/ids/{schema_id}")
    if found.schema_type == "JSON":
        return bytes
    if found.schema_type != "AVRO":
        raise _Unusable(f"is {found.schema_type[:20]!r}, and only Avro and JSON are read")
    return _avro(await _with_references(session, registry, found, set()))


async def _with_references(
    session: aiohttp.ClientSession, registry: str, found: _Schema, seen: set[_Reference]
) -> list[str]:
    """The schema's text, after those of the schemas that it refers to."""
    texts = []
    for reference in found.references or ():
        if reference not in seen and len(seen) < _MOST_REFERENCES:
            seen.add(reference)
            path = f"/subjects/{quote(reference.subject, safe='')}/versions/{reference.version}?deleted=true"
            texts += await _with_references(session, registry, await _get(session, registry, path), seen)
    return [*texts, found.schema]


def _avro(texts: list[str]) -> Transcoder:
    import fastavro  # an extra

    # fastavro has no error type of its own for bad input: it raises whatever the bytes lead to.
    try:
        named: dict[str, Any] = {}
        schema = [fastavro.parse_schema(msgspec.json.decode(text), named) for text in texts][-1]
    except Exception as error:
        raise _Unusable(f"is not valid Avro: {error!r:.200}") from error

    def transcode(body: bytes) -> bytes:
        stream = io.BytesIO(body)
        try:
            text = _to_json(fastavro.schemaless_reader(stream, schema, None))
        except Exception as error:
            raise ValueError(f"{error!r:.200}") from error
        if stream.tell() < len(body):
            raise ValueError("bytes are left over")
        return text

    return transcode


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
            f"check {_PREFIX}USERNAME and {_PREFIX}PASSWORD, or {_PREFIX}TOKEN"
        )
    try:
        if status == 200:
            return msgspec.json.decode(body, type=_Schema)
        # A bare 404 may come from a proxy or a wrong URL, and says nothing about the record.
        if status == 404 and msgspec.json.decode(body, type=_Error).error_code in _NOT_FOUND:
            raise _Unusable("is not in the registry, or refers to one that is not")
    except msgspec.DecodeError:
        pass
    raise RegistryDown(f"the Schema Registry at {registry} gave no schema (status {status})")


def _session() -> aiohttp.ClientSession:
    """Settings are read afresh each time, so that a rotated secret takes effect."""
    headers = {}
    if token := _secret("TOKEN"):
        headers["Authorization"] = f"Bearer {token}"
    elif username := _secret("USERNAME"):
        pair = f"{username}:{_secret('PASSWORD') or ''}"
        headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
    try:
        tls = ssl.create_default_context(cafile=os.environ.get(f"{_PREFIX}CA_FILE"))
    except OSError as error:
        raise BetastreamError(f"cannot load {_PREFIX}CA_FILE: {error}") from error
    return aiohttp.ClientSession(
        headers=headers, connector=aiohttp.TCPConnector(ssl=tls), timeout=aiohttp.ClientTimeout(_TIMEOUT_S)
    )


def _secret(name: str) -> str | None:
    path = os.environ.get(f"{_PREFIX}{name}_FILE")
    try:
        return Path(path).read_text().strip() if path else os.environ.get(_PREFIX + name)
    except OSError as error:
        raise BetastreamError(f"cannot read {_PREFIX}{name}_FILE: {error.strerror}") from error
