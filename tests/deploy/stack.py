"""Runs Compose's services as plain processes. Only addresses and mounted paths are changed."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

from betastream.kafka.local import Broker
from betastream.kafka.local.java import BROKER, classpath
from betastream.runtime.processes import LOOPBACK, Child, free_port
from tests.programs import program
from tests.support import wait_for_brokers

ROOT = Path(__file__).parents[2]

_ADDRESS = re.compile(r"(?<![\w.-])(0\.0\.0\.0|127\.0\.0\.1|kafka|worker-\d):(\d+)")


def compose_services():
    command = [program("docker-compose"), "--file", ROOT / "docker-compose.yml", "config", "--format", "json"]
    shell = os.environ | {"BETASTREAM_HTTP_CLIENT_TOKEN": "client"}
    return json.loads(subprocess.check_output(command, env=shell))["services"]


class Stack(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.services = compose_services()
        self._ports = defaultdict(free_port)

    def port(self, service, port):
        return self._ports[service, int(port)]

    def url(self, service, port):
        return f"http://{LOOPBACK}:{self.port(service, port)}"

    def _local(self, service, text):
        """What `text` means in the service's container, as it is spelt on this machine."""
        for volume in self.services[service].get("volumes", ()):
            if volume["type"] == "bind":
                text = text.replace(volume["target"], volume["source"])
        return _ADDRESS.sub(
            lambda found: f"{LOOPBACK}:{self.port(service if found[1][0].isdigit() else found[1], found[2])}",
            text,
        )

    def _environment(self, service):
        return {
            key: self._local(service, value) for key, value in self.services[service]["environment"].items()
        }

    def _run(self, service, command, environment):
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("BETASTREAM_")}
        child = Child(service, command, self.folder / f"{service}.log", inherited | environment)
        self.callback(child.kill)
        return child

    def start_kafka(self):
        """The image turns each KAFKA_ variable into a property."""
        properties = {
            key.removeprefix("KAFKA_").lower().replace("_", "."): value
            for key, value in self._environment("kafka").items()
            if key.startswith("KAFKA_") and not key.endswith("_OPTS")
        }
        broker = Broker(
            self.folder / "kafka", self.port("kafka", 29092), properties, scram=(), jars=classpath(BROKER)
        )
        self.callback(broker.kill)
        broker.start()
        wait_for_brokers(f"{LOOPBACK}:{broker.port}")

    def start_betastream(self, service):
        command = [sys.executable, "-m", "betastream", *self.services[service]["command"]]
        return self._run(service, command, self._environment(service))

    def is_healthy(self, service):
        _, python, *arguments = self.services[service]["healthcheck"]["test"]
        assert python == "python"
        command = [sys.executable, *(self._local(service, argument) for argument in arguments)]
        return subprocess.run(command, capture_output=True, timeout=120).returncode == 0

    def start_prometheus(self):
        config = shutil.copytree(ROOT / "deploy/prometheus", self.folder / "prometheus") / "prometheus.yml"
        config.write_text(self._local("prometheus", config.read_text()))
        command = [
            program("prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={config.parent / 'data'}",
            f"--web.listen-address={LOOPBACK}:{self.port('prometheus', 9090)}",
        ]
        return self._run("prometheus", command, {})
