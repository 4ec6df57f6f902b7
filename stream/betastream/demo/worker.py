"""A `betastream run` of our own on loopback, for the demo, the tests and the load scripts."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from betastream.runtime.processes import LOOPBACK, Child, free_port

_direct = build_opener(ProxyHandler({}))


class LocalWorker(Child):
    def __init__(
        self,
        brokers: str,
        name: str,
        config: Path,
        log: Path,
        arguments: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        port: int | None = None,
    ) -> None:
        address = f"{LOOPBACK}:{port or free_port()}"
        self.url = f"http://{address}"
        self.config = config
        command = [sys.executable, "-m", "betastream", "run", "--brokers", brokers, "--name", name]
        command += ["--config", str(config), "--http", address, *arguments]
        # The shell may hold the settings and secrets of a real deployment.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("BETASTREAM_")}
        super().__init__("the worker", command, log, {**inherited, **(env or {})})

    def is_ready(self) -> bool:
        return self.get("/readyz") is not None

    def get(self, path: str) -> bytes | None:
        """The body of a successful reply."""
        try:
            with _direct.open(self.url + path, timeout=30) as reply:
                return bytes(reply.read())
        except OSError:
            return None
