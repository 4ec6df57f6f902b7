"""Finds a broker that answers, or says why none does.

aiokafka reports a wrong port, password or certificate all alike, and waits 40 s on a silent broker.
"""

import asyncio
import os
import socket
import ssl
import struct
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from aiokafka.conn import AIOKafkaConnection
from aiokafka.errors import (
    IllegalSaslStateError,
    KafkaConnectionError,
    KafkaError,
    SaslAuthenticationFailed,
    UnsupportedSaslMechanismError,
)
from aiokafka.protocol.metadata import MetadataRequest

from betastream.errors import BetastreamError
from betastream.kafka.connect.oauth import NoToken

Address = tuple[str, int]

_TIMEOUT_S = 6
# Its length, the key of ApiVersions, version 0, a correlation id and no client id.
_API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 0, -1)


class Unreachable(BetastreamError):
    """No broker answered. Unlike refused credentials, this may pass by itself."""


class TurnedAway(Unreachable):
    """Something answers there, but not as our settings expect. Most likely they are wrong."""


async def find_broker(addresses: Sequence[Address], options: Mapping[str, Any]) -> Address:
    """The first of `addresses` to accept our credentials, if a broker that it advertises does too."""
    address, advertised = await _first_to_answer(addresses, options)
    if address not in advertised:
        try:
            await _first_to_answer(advertised, options)
        except Unreachable as error:
            raise Unreachable(
                f"{error}; Kafka at {spell(address)} gave that address, from its advertised.listeners"
            ) from None
    return address


def spell(address: Address) -> str:
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def _first_to_answer(
    addresses: Sequence[Address], options: Mapping[str, Any]
) -> tuple[Address, list[Address]]:
    attempts = [asyncio.create_task(_greet(address, options)) for address in addresses]
    failures = []
    try:
        for earliest in asyncio.as_completed(attempts):
            try:
                return await earliest
            except BetastreamError as error:
                failures.append(error)
        # A refusal says more than a silence.
        raise min(failures, key=lambda error: (isinstance(error, Unreachable), type(error) is Unreachable))
    finally:
        for attempt in attempts:
            attempt.cancel()
        await asyncio.gather(*attempts, return_exceptions=True)


async def _greet(address: Address, options: Mapping[str, Any]) -> tuple[Address, list[Address]]:
    connection = AIOKafkaConnection(*address, **options)
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            await connection.connect()
            metadata = await connection.send(MetadataRequest([]))
        # How Kafka answers a client that has not finished logging in, as after a token that it refused.
        if not metadata.brokers:
            raise KafkaConnectionError
    except (OSError, KafkaError, ValueError) as error:
        explained = _explain(error, f"Kafka at {spell(address)}", options)
        if isinstance(explained, TurnedAway) and not (isinstance(error, NoToken) or await _speaks(address)):
            raise Unreachable(str(explained)) from None
        raise explained from None
    finally:
        connection.close()
    return address, [(host, port) for _, host, port, *_ in metadata.brokers]


async def _speaks(address: Address) -> bool:
    """Any listener says something to this request, if only a TLS alert. A proxy with no broker hangs up."""
    try:
        async with asyncio.timeout(_TIMEOUT_S):
            reader, writer = await asyncio.open_connection(*address)
            with closing(writer):
                writer.write(_API_VERSIONS)
                return bool(await reader.read(1))
    except OSError, ValueError:
        return False


def _explain(error: Exception, kafka: str, options: Mapping[str, Any]) -> BetastreamError:
    protocol, mechanism = options["security_protocol"], options.get("sasl_mechanism")
    check = f"check that its listener there is {protocol}, as security.protocol says"
    if isinstance(error, SaslAuthenticationFailed):
        return BetastreamError(f"{kafka} refused our {mechanism} credentials")
    if isinstance(error, UnsupportedSaslMechanismError):
        return BetastreamError(f"{kafka} does not offer sasl.mechanism {mechanism}")
    if isinstance(error, IllegalSaslStateError):
        return BetastreamError(f"{kafka} expects no SASL: {check}")
    if isinstance(error, ssl.SSLCertVerificationError):
        return BetastreamError(
            f"cannot trust {kafka}: {error.verify_message.rstrip('.')}; check its name and ssl.ca.location"
        )
    if isinstance(error, NoToken):
        return TurnedAway(f"cannot reach {kafka}: {error}")
    if isinstance(error, TimeoutError):
        cause = f"no answer in {_TIMEOUT_S} s"
    elif isinstance(error, socket.gaierror | UnicodeError):
        cause = "no such host"
    elif isinstance(error, KafkaError | ssl.SSLError | ConnectionResetError | ValueError):
        # All that Kafka does to a client that speaks the wrong protocol or lacks a certificate.
        cause = f"it turned us away; {check}"
        if mechanism == "OAUTHBEARER":
            cause += ", and that it accepts our token"
        elif protocol == "SSL":
            cause += ", and whether it wants an ssl.certificate.location"
        return TurnedAway(f"cannot reach {kafka}: {cause}")
    else:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else "no connection"
    return Unreachable(f"cannot reach {kafka}: {cause}")
