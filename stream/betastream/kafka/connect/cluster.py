"""Opens every Kafka client that we use, so that all share one set of connection settings."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import (
    ClusterAuthorizationFailedError,
    GroupAuthorizationFailedError,
    KafkaConnectionError,
    TopicAuthorizationFailedError,
)

from betastream.errors import BetastreamError
from betastream.kafka.connect.msk import IamTokens
from betastream.kafka.connect.oauth import Tokens
from betastream.kafka.connect.probe import Address, Unreachable, find_broker, spell
from betastream.kafka.connect.security import MSK_IAM, Security

_DEFAULT_PORT = 9092
_NOT_ALLOWED = (ClusterAuthorizationFailedError, GroupAuthorizationFailedError, TopicAuthorizationFailedError)

# At debug level aiokafka prints every request, and this one holds the password or the token.
logging.getLogger("aiokafka.conn").addFilter(lambda record: "SaslAuthenticate" not in record.getMessage())


class Cluster:
    def __init__(self, brokers: str, security: Security | None = None) -> None:
        self._addresses = [_parse_address(broker.strip()) for broker in brokers.split(",")]
        self.brokers = ",".join(map(spell, self._addresses))
        self.connection = _connection_options(security or Security(), self._addresses[0][0])
        """As aiokafka's options. It holds the secrets."""

    def __repr__(self) -> str:
        return f"Cluster({self.brokers!r})"

    def consumer(self, **options: Any) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
        """A started consumer that commits nothing by itself and skips aborted transactions."""
        defaults = {
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "isolation_level": "read_committed",
            "consumer_timeout_ms": 1_000,  # how often its fetcher wakes with nothing to do
        }
        return self._started(AIOKafkaConsumer, defaults | options)

    def producer(self, **options: Any) -> AbstractAsyncContextManager[AIOKafkaProducer]:
        """A started producer that is idempotent and waits for all replicas."""
        return self._started(AIOKafkaProducer, {"enable_idempotence": True, "acks": "all"} | options)

    def admin(self) -> AbstractAsyncContextManager[AIOKafkaAdminClient]:
        return self._started(AIOKafkaAdminClient, {})

    @asynccontextmanager
    async def _started(self, kind: Any, options: dict[str, Any]) -> AsyncIterator[Any]:
        broker = spell(await find_broker(self._addresses, self.connection))
        client = kind(bootstrap_servers=broker, **self.connection | options)
        try:
            try:
                await client.start()
            except KafkaConnectionError as error:
                raise Unreachable(f"cannot reach Kafka at {broker}: it stopped answering") from error
            # Closing a consumer whose own tasks have not yet run raises CancelledError.
            await asyncio.sleep(0)
            yield client
        except _NOT_ALLOWED as error:
            raise BetastreamError(
                f"Kafka denied access ({error}): `betastream topics` lists the ACLs"
            ) from error
        finally:
            if kind is AIOKafkaConsumer:
                await stop_fetching(client._fetcher)
            await (client.close() if kind is AIOKafkaAdminClient else client.stop())


async def stop_fetching(fetcher: Any) -> None:
    """aiokafka's own way is to cancel each of these tasks once, and wait for it.

    Just after an `assign` the first swallows that, and `stop` never returns. One of the others that has not
    begun makes it raise CancelledError, with its connections left open.
    """
    if fetcher:
        while running := [task for task in (fetcher._fetch_task, *fetcher._pending_tasks) if not task.done()]:
            for task in running:
                task.cancel()
            await asyncio.wait(running, timeout=0.01)
        fetcher._pending_tasks.clear()


def _parse_address(text: str) -> Address:
    match = re.fullmatch(r"(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+))(?::([0-9]{1,5}))?", text)
    port = int(match[3] or _DEFAULT_PORT) if match else 0
    if not match or not 0 < port < 65_536:
        # The text is not repeated, since a URL may carry a password.
        raise BetastreamError("brokers must be HOST:PORT, or several of those with commas between")
    return match[1] or match[2], port


def _connection_options(security: Security, host: str) -> dict[str, Any]:
    options: dict[str, Any] = {
        "client_id": "betastream",
        "security_protocol": security.protocol,
        "ssl_context": security.tls,
    }
    if security.mechanism == "OAUTHBEARER":
        options.update(sasl_mechanism=security.mechanism, sasl_oauth_token_provider=Tokens(security))
    elif security.mechanism == MSK_IAM:
        options.update(sasl_mechanism="OAUTHBEARER", sasl_oauth_token_provider=IamTokens(security, host))
    elif security.mechanism:
        options.update(
            sasl_mechanism=security.mechanism,
            sasl_plain_username=security.require("sasl.username"),
            sasl_plain_password=security.require("sasl.password"),
        )
    return options
