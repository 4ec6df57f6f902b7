"""Finds a Java that can run Kafka, and Kafka's own jars."""

import functools
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from rich.console import Console
from xxhash import xxh64_hexdigest

from betastream.errors import BetastreamError

KAFKA_VERSION = "4.4.0"
BROKER = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}"
OLDEST_BROKER = "org.apache.kafka:kafka_2.13:3.3.2"
"""The oldest that we support: the first whose KRaft was fit for production."""
_LOGGER = "org.slf4j:slf4j-simple:1.7.36"
_OLDEST_JAVA = 25


class KafkaUnavailable(BetastreamError):
    """This machine cannot run Kafka: it has no Java, or the jars cannot be fetched."""


@functools.cache
def java() -> str:
    """The path of the Java in JAVA_HOME, or else on PATH."""
    home = os.environ.get("JAVA_HOME")
    path = (home and shutil.which("java", path=Path(home, "bin"))) or shutil.which("java")
    banner = subprocess.run([path, "-version"], capture_output=True, text=True).stderr if path else ""
    version = re.search(r'version "(\d+)', banner)
    needed = f"Kafka needs Java {_OLDEST_JAVA} or later"
    if not path or not version:
        raise KafkaUnavailable(f"{needed}, and there is none on PATH or in JAVA_HOME")
    if int(version[1]) < _OLDEST_JAVA:
        raise KafkaUnavailable(f"{needed}, and {path} is older")
    return path


def classpath(*artifacts: str) -> str:
    """The jars of Maven artifacts ("group:name:version") and of all they depend on, fetched on first use."""
    endpoint = "+".join([*artifacts, _LOGGER])
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "betastream")
    folder = cache / f"jars-{xxh64_hexdigest(endpoint.encode())}"
    try:
        if not folder.exists():
            with Console(stderr=True).status("Fetching Apache Kafka (44 MB, the first time only)"):
                _fetch(endpoint, folder)
    except (OSError, RuntimeError) as error:
        raise KafkaUnavailable(
            f"cannot fetch Kafka's jars from Maven Central into {cache} ({type(error).__name__})"
        ) from error
    return os.pathsep.join(sorted(map(str, folder.glob("*.jar"))))


def _fetch(endpoint: str, folder: Path) -> None:
    """The folder appears whole or not at all. jgo's own caches would keep half a jar after Ctrl-C."""
    from jgo.env import EnvironmentBuilder
    from jgo.maven import MavenContext

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        jars = Path(scratch, "jars")
        jars.mkdir()
        builder = EnvironmentBuilder(MavenContext(repo_cache=Path(scratch, "maven")), Path(scratch, "jgo"))
        for jar in builder.from_endpoint(endpoint).all_jars:
            shutil.copy(jar, jars)
        try:
            jars.rename(folder)
        except OSError:
            # Another process may have fetched them meanwhile.
            if not folder.exists():
                raise
