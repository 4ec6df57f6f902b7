"""Opens every Kafka client that we use, so that all share one set of connection settings."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaConnectionError

from betastream.errors import BetastreamError


@dataclass(frozen=True)
class Cluster:
    brokers: str

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments that any aiokafka client takes."""
        return {"bootstrap_servers": self.brokers.split(","), "client_id": "betastream"}

    def faust_credentials(self) -> Any:
        """The same settings as Faust's `broker_credentials`."""
        return None

    def consumer(self, **options: Any) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
        """A started consumer that commits nothing by itself and skips aborted transactions."""
        defaults = {
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "isolation_level": "read_committed",
        }
        return self._started(AIOKafkaConsumer(**self.client_options() | defaults | options))

    def producer(self, **options: Any) -> AbstractAsyncContextManager[AIOKafkaProducer]:
        """A started producer that is idempotent and waits for all replicas."""
        defaults = {"enable_idempotence": True, "acks": "all"}
        return self._started(AIOKafkaProducer(**self.client_options() | defaults | options))

    def admin(self) -> AbstractAsyncContextManager[AIOKafkaAdminClient]:
        return self._started(AIOKafkaAdminClient(**self.client_options()))

    @asynccontextmanager
    async def _started(self, client: Any) -> AsyncIterator[Any]:
        try:
            try:
                await client.start()
            except KafkaConnectionError as error:
                raise BetastreamError(f"cannot reach Kafka at {self.brokers}") from error
            yield client
        finally:
            await (client.close() if isinstance(client, AIOKafkaAdminClient) else client.stop())
