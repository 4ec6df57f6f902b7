import socket
import subprocess
import sys

import psutil
import pytest

from betastream import Allocator
from betastream.errors import BetastreamError
from betastream.kafka.local import local_kafka
from betastream.runtime.processes import Child, free_port, is_listening
from tests.support import create_topic, read_topic, wait_for, wait_for_brokers

KAFKA = [sys.executable, "-m", "betastream", "kafka"]


def test_data_and_an_allocators_events_outlast_a_killed_broker(needs_kafka, tmp_path):
    data = tmp_path / "my data"
    with local_kafka(data=data) as kafka, Allocator(kafka.brokers) as allocator:
        wait_for_brokers(kafka.brokers)
        create_topic(kafka.brokers, "betastream.outcomes")
        allocator.record("checkout", "before", True)
        assert allocator.flush(60)
        kafka.kill()
        allocator.record("checkout", "meanwhile", True)
        kafka.start()
        assert allocator.flush(60)
        values = b"".join(record.value for record in read_topic(kafka.brokers, "betastream.outcomes"))
        assert b"before" in values and b"meanwhile" in values
        assert (kafka.nodes[0].folder / "data" / "betastream.outcomes-0").is_dir()

        with pytest.raises(BetastreamError, match="another Kafka is using"), local_kafka(data=data):
            pass
        kafka.kill()


def test_kafka_dies_with_a_command_that_is_killed(needs_kafka, tmp_path):
    port = free_port()
    command = Child("the command", [*KAFKA, "--port", str(port), "--data", str(tmp_path)], tmp_path / "log")
    command.wait_until(lambda: f"ready on 127.0.0.1:{port}" in command.log.read_text())
    (jvm,) = (child for child in psutil.Process(command.process.pid).children() if child.name() == "java")
    addresses = {connection.laddr.ip for connection in jvm.net_connections()}
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1"}
    command.kill()
    wait_for(lambda: not is_listening(port))


def test_a_taken_port_is_one_line(needs_kafka):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = subprocess.run([*KAFKA, "--port", str(port)], capture_output=True, text=True)
    assert result.stderr == f"Error: port {port} is in use or not permitted: choose another with --port\n"


def test_no_java_is_one_line(tmp_path):
    result = subprocess.run(KAFKA, capture_output=True, text=True, env={"PATH": str(tmp_path)})
    assert result.returncode == 1
    assert result.stderr == "Error: Kafka needs Java 25 or later, and there is none on PATH or in JAVA_HOME\n"
