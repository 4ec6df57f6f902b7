"""Has aiokafka hand the records of a request to the socket, where it would copy them eight times first."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import Any

from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.errors import KafkaConnectionError
from aiokafka.protocol.types import Array, Bytes, Int32, Schema
from aiokafka.util import wait_for

_WORTH_A_PART = 8 << 10


def patch_sending() -> None:
    """A process that runs on uvloop needs it."""
    AIOKafkaConnection.send, AIOKafkaConnection._send_sasl_token = _send, _send_token


@contextmanager
def _writing(connection: Any) -> Iterator[None]:
    """For a socket that has just been lost uvloop raises RuntimeError, which would end aiokafka's tasks."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        connection.close(reason=CloseReason.CONNECTION_BROKEN)
        raise KafkaConnectionError(f"the connection to {connection.host} is broken: {error}") from error


def _send(self: Any, request: Any, expect_response: bool = True, usual: Any = AIOKafkaConnection.send) -> Any:
    if not (self._writer and expect_response):
        return usual(self, request, expect_response)
    body, number = request.prepare(self._versions), self._next_correlation_id()
    parts = [body.build_request_header(correlation_id=number, client_id=self._client_id).encode()]
    _gather(body.SCHEMA, [vars(body)[name] for name in body.SCHEMA.names], parts)
    with _writing(self):
        self._writer.writelines(_few([Int32.encode(sum(map(len, parts))), *parts]))
    self._requests.append((number, body, reply := self._loop.create_future()))
    return wait_for(reply, self._request_timeout)


def _send_token(
    self: Any, *given: Any, usual: Any = AIOKafkaConnection._send_sasl_token, **named: Any
) -> Any:
    with _writing(self):
        return usual(self, *given, **named)


def _gather(kind: Any, value: Any, parts: list[bytes]) -> None:
    if type(kind) is Schema and not kind.has_tagged_fields:
        for field, own in zip(kind.fields, value, strict=True):
            _gather(field, own, parts)
    elif type(kind) is Array and value:
        parts.append(Int32.encode(len(value)))
        for item in value:
            _gather(kind.array_of, item, parts)
    elif kind is Bytes and value:
        parts += Int32.encode(len(value)), value
    else:
        parts.append(kind.encode(value))


def _few(parts: list[bytes]) -> list[bytes]:
    runs = groupby(parts, lambda part: len(part) > _WORTH_A_PART)
    return [part for is_large, run in runs for part in (run if is_large else [b"".join(run)])]
