"""How each peer is fetched and started. None is a dependency of betastream."""

import os
import subprocess
import sys
import venv
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from betastream.errors import BetastreamError
from betastream.kafka.local.java import KAFKA_VERSION, classpath, java

_FLINK = "2.2.1"
_FLINK_PARTS = (
    "clients",
    "table-api-java-bridge",
    "table-runtime",
    "table-planner-loader",
    "json",
    "connector-base",
)
_FLINK_KAFKA = "flink-sql-connector-kafka"
_QUIX = "3.28"
HEAP_MIB = 6144
_HEAP = f"-Xms{HEAP_MIB}m", f"-Xmx{HEAP_MIB}m", "-XX:MetaspaceSize=512m", "-XX:+UseTransparentHugePages"


@dataclass(frozen=True)
class Peer:
    title: str
    fetch: Callable[[], list[str]]
    """Gives the start of its command, which goes on BROKERS NAME GROUP FOLDER, and then `options`."""
    options: tuple[str, ...] = ()
    most_units: int | None = None
    """A slow peer reads only this many units, the last in the topics. A smaller state can only help it."""

    def with_heap(self, mib: int) -> Peer:
        def command() -> list[str]:
            return [f"{word[:4]}{mib}m" if word[:4] in ("-Xms", "-Xmx") else word for word in self.fetch()]

        return replace(self, fetch=command)


def _java(source: str, jars: str) -> list[str]:
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return [java(), *_HEAP, quiet, "-cp", jars, str(Path(__file__).with_name(source))]


def _streams() -> list[str]:
    artifacts = (
        f"org.apache.kafka:kafka-streams:{KAFKA_VERSION}",
        "com.fasterxml.jackson.core:jackson-core:2.19.0",
    )
    return _java("StreamsJob.java", classpath(*artifacts))


def _flink() -> list[str]:
    # Resolved apart, because the connector's POM would hold the rest to an older Flink.
    connector = classpath(f"org.apache.flink:{_FLINK_KAFKA}:5.0.0-2.2").split(os.pathsep)
    core = classpath(*(f"org.apache.flink:flink-{part}:{_FLINK}" for part in _FLINK_PARTS))
    return _java("FlinkJob.java", os.pathsep.join([core, *(jar for jar in connector if _FLINK_KAFKA in jar)]))


def _quix() -> list[str]:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "betastream-load", "quix")
    python = str(folder / "bin" / "python")
    if not folder.exists():
        venv.create(folder, with_pip=True)
    install = [python, "-m", "pip", "install", "-q", "--disable-pip-version-check", f"quixstreams=={_QUIX}.*"]
    if subprocess.run(install).returncode:
        raise BetastreamError(f"cannot install Quix Streams into {folder}")
    return [python, "-m", "load.peers.quix_job"]


PEERS = {
    "streams-hash": Peer("Kafka Streams, hash store", _streams, ("hash",)),
    "streams-memory": Peer("Kafka Streams, in-memory store", _streams, ("memory",)),
    "streams-rocksdb": Peer("Kafka Streams, RocksDB", _streams, ("rocksdb",)),
    "flink": Peer("Flink SQL", _flink),
    "quix": Peer("Quix Streams", _quix, most_units=500_000),
    "faust": Peer(
        "Faust, per event", lambda: [sys.executable, "-m", "load.peers.faust_job"], most_units=60_000
    ),
}
