"""One real Kafka for the whole run, and real workers on it."""

import os
import uuid

import pytest

from betastream.demo.worker import LocalWorker
from betastream.kafka.connect import probe
from betastream.kafka.local import local_kafka
from betastream.kafka.local.java import BROKER, KafkaUnavailable, classpath, java
from tests.support import end_sessions, wait_for_brokers


@pytest.fixture(scope="session", autouse=True)
def patience():
    """A machine that stalls for some seconds must not pass for a silent broker."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(probe, "_TIMEOUT_S", 60)
        yield


@pytest.fixture(scope="session", autouse=True)
def thrift():
    """No process here runs for long enough to repay Java's best compiler, or a pool of threads for BLAS."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1", prepend=" ")
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        yield


@pytest.fixture(scope="session", autouse=True)
def no_aws_account():
    """AWS's signer must never find the machine's own credentials, nor ask a metadata address for them."""
    with pytest.MonkeyPatch.context() as patch:
        for variable in [each for each in os.environ if each.startswith("AWS_")]:
            patch.delenv(variable)
        patch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "made-up")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        yield


@pytest.fixture(scope="session")
def needs_kafka():
    """For tests that start a broker of their own."""
    try:
        java()
        classpath(BROKER)
    except KafkaUnavailable as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


@pytest.fixture(scope="session")
def brokers(request):
    """The address of a running Kafka: BETASTREAM_TEST_BROKERS, or else our own."""
    if address := os.environ.get("BETASTREAM_TEST_BROKERS"):
        yield address
        return
    request.getfixturevalue("needs_kafka")
    with local_kafka(properties={"log.cleaner.backoff.ms": 1000}) as kafka:
        wait_for_brokers(kafka.brokers)
        yield kafka.brokers


@pytest.fixture
def name():
    """A prefix that no topic or group has yet."""
    return f"test-{uuid.uuid4().hex[:10]}"


@pytest.fixture
def start_worker(request, name, tmp_path):
    """Starts `betastream run` with these definitions and arguments, and waits until it is ready."""
    workers = []

    def start(config_text="", *arguments, name=name, env=None, brokers=None, wait=True):
        config = tmp_path / f"worker-{len(workers)}.toml"
        config.write_text(config_text, encoding="utf-8")
        if brokers is None:
            brokers = request.getfixturevalue("brokers")
            if workers and all(worker.process.poll() is not None for worker in workers):
                end_sessions(brokers, name)
        worker = LocalWorker(brokers, name, config, config.with_suffix(".log"), arguments, env)
        workers.append(worker)
        if wait:
            worker.wait_until(worker.is_ready)
        return worker

    yield start
    for worker in workers:
        worker.kill()
        # pytest shows this only for a test that failed.
        print(f"--- {worker.log.name}\n{worker.log.read_text(errors='replace')}")
