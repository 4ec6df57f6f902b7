"""Finds a Java that can run Kafka, and Kafka's own jars."""

import fcntl
import functools
import logging
import os
import re
import shutil
import subprocess
from pathlib import Path

from rich.console import Console

from betastream.errors import BetastreamError

KAFKA_VERSION = "4.4.0"
BROKER = f"org.apache.kafka:kafka_2.13:{KAFKA_VERSION}"
_LOGGER = "org.slf4j:slf4j-simple:1.7.36"
_OLDEST_JAVA = 17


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


@functools.cache
def classpath(*artifacts: str) -> str:
    """The jars of Maven artifacts ("group:name:version") and of all they depend on, fetched on first use."""
    import jgo

    # jgo logs each retry, and we report the outcome in one line.
    logging.getLogger("jgo").setLevel(logging.CRITICAL)
    cache = jgo.GlobalSettings.load().cache_dir
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (
            Console(stderr=True).status("Fetching Apache Kafka (44 MB, the first time only)"),
            open(cache / "betastream.lock", "w") as lock,
        ):
            # Otherwise a second process could take a half-filled cache for a whole one.
            fcntl.flock(lock, fcntl.LOCK_EX)
            jars = jgo.build("+".join([*artifacts, _LOGGER])).all_jars
    except (OSError, RuntimeError) as error:
        raise KafkaUnavailable(
            f"cannot fetch Kafka's jars from Maven Central into {cache} ({type(error).__name__})"
        ) from error
    return os.pathsep.join(map(str, jars))
