"""Real Apache Kafka on loopback, for the demo, the tests and the load scripts."""

import fcntl
import json
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from betastream.errors import BetastreamError
from betastream.kafka.local.java import BROKER, classpath, java
from betastream.runtime.processes import LOOPBACK, Child, free_port, is_free, is_listening

# Any 16 bytes in base 64. It is fixed so that a data folder can be used again.
_CLUSTER_ID = "YmV0YXN0cmVhbS1sb2NhbA"


class Broker:
    """One node, both broker and controller. It can be stopped or killed, and started again on its data."""

    def __init__(
        self, folder: Path, port: int, properties: Mapping[str, object], scram: Sequence[str], jars: str
    ) -> None:
        self.folder = folder
        self.port = port
        self.properties = {**properties, "log.dirs": folder / "data"}
        self.scram = scram
        self.jars = jars
        self.child: Child | None = None

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        """Start without waiting, since no node of a cluster is ready before most of them run."""
        if not is_free(self.port):
            raise BetastreamError(f"port {self.port} is in use or not permitted: choose another with --port")
        self.folder.mkdir(exist_ok=True)
        settings = self.folder / "server.properties"
        # Java reads this file with the same escapes as JSON has.
        settings.write_text("".join(json.dumps(f"{k}={v}")[1:-1] + "\n" for k, v in self.properties.items()))
        jvm = [java(), "-Xmx1g", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        jvm += ["-cp", self.jars]
        if not (self.folder / "data" / "meta.properties").exists():
            _format(jvm, settings, self.scram)
        self.child = Child("Kafka", [*jvm, "kafka.Kafka", str(settings)], self.folder / "kafka.log")

    def wait_until_ready(self) -> None:
        """Kafka opens its port only once it has joined the cluster and loaded its logs."""
        assert self.child
        self.child.wait_until(lambda: is_listening(self.port))

    def stop(self) -> None:
        if self.child:
            self.child.stop()

    def kill(self) -> None:
        if self.child:
            self.child.kill()


class LocalKafka:
    def __init__(self, nodes: list[Broker]) -> None:
        self.nodes = nodes
        self.brokers = ",".join(f"{LOOPBACK}:{node.port}" for node in nodes)

    def start(self) -> None:
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.wait_until_ready()

    def stop(self) -> None:
        for node in self.nodes:
            node.stop()

    def kill(self) -> None:
        for node in self.nodes:
            node.kill()

    def check(self) -> None:
        """Raise if a node has ended."""
        for node in self.nodes:
            assert node.child
            node.child.check()


@contextmanager
def local_kafka(
    port: int | None = None,
    data: Path | None = None,
    nodes: int = 1,
    properties: Mapping[str, object] | None = None,
    listeners: Mapping[str, int] | None = None,
    scram: Sequence[str] = (),
    jars: str | None = None,
) -> Iterator[LocalKafka]:
    """A running cluster. Raises KafkaUnavailable where there is no Java or the jars cannot be fetched.

    `port` is the first node's, and by default any free one. Without `data`, the data is discarded at the end.
    `properties` override ours. `listeners` gives the first node more ports, such as {"SSL": 9093}.
    `scram` holds its first users, each as "SCRAM-SHA-256=[name=alice,password=secret]".
    `jars` is a class path with another release of Kafka, or with plug-ins beside it.
    """
    java()
    jars = jars or classpath(BROKER)
    ports = [port or free_port(), *(free_port() for _ in range(nodes - 1))]
    controllers = [free_port() for _ in ports]
    with ExitStack() as stack:
        folder = data or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="betastream-kafka-")))
        stack.enter_context(_reserved(folder))
        brokers = []
        for node, node_port in enumerate(ports, start=1):
            more = listeners if listeners and node == 1 else {}
            ours = _properties(node, {"PLAINTEXT": node_port, **more}, controllers)
            ours.update(properties or {})
            brokers.append(Broker(folder.resolve() / f"node-{node}", node_port, ours, scram, jars))
        kafka = LocalKafka(brokers)
        stack.callback(kafka.stop if data else kafka.kill)
        kafka.start()
        yield kafka


@contextmanager
def _reserved(folder: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context(open(folder / "betastream.lock", "w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BetastreamError(f"another Kafka is using {folder}: choose another --data") from None
        except OSError as error:
            raise BetastreamError(f"cannot keep Kafka's data in {folder}: {error.strerror}") from error
        yield


def _format(jvm: Sequence[str], settings: Path, scram: Sequence[str]) -> None:
    tool = ["-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID, "-c"]
    users = (f"--add-scram={user}" for user in scram)
    result = subprocess.run([*jvm, *tool, settings, *users], capture_output=True, text=True)
    if result.returncode:
        cause = (result.stderr or result.stdout).strip().partition("\n")[0]
        raise BetastreamError(f"Kafka could not prepare {settings.parent}: {cause}")


def _properties(node: int, listeners: Mapping[str, int], controllers: Sequence[int]) -> dict[str, object]:
    advertised = ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in listeners.items())
    voters = (f"{voter}@{LOOPBACK}:{port}" for voter, port in enumerate(controllers, start=1))
    replicas = min(len(controllers), 3)
    majority = replicas // 2 + 1
    return {
        "process.roles": "broker,controller",
        "node.id": node,
        "listeners": f"{advertised},CONTROLLER://{LOOPBACK}:{controllers[node - 1]}",
        "advertised.listeners": advertised,
        "listener.security.protocol.map": ",".join(
            ["CONTROLLER:PLAINTEXT", *(f"{name}:{name}" for name in listeners)]
        ),
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": ",".join(voters),
        "default.replication.factor": replicas,
        "min.insync.replicas": majority,
        "offsets.topic.replication.factor": replicas,
        "transaction.state.log.replication.factor": replicas,
        "transaction.state.log.min.isr": majority,
        # These three only make it start sooner.
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
        "group.initial.rebalance.delay.ms": 0,
        # As on most real clusters, so that what works here works there.
        "auto.create.topics.enable": "false",
    }
