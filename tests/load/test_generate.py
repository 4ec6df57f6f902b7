import asyncio
import subprocess
import sys
from pathlib import Path

import pytest

from betastream.errors import BetastreamError
from betastream.kafka.connect.cluster import Cluster
from load.harness import admin
from tests.support import create_topic, read_topic


def generate(*arguments):
    command = [sys.executable, "-m", "load.generate", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=300)


def test_the_generator_checks_its_counts_and_leaves_a_deployment_of_the_same_name_alone(brokers, name):
    create_topic(brokers, f"{name}.assignments", 1)
    traffic = "--rate=500", "--duration=2s", "--window=1s", "--delay=100ms", "--late=0.1", "--malformed=0.05"

    run = generate("--brokers", brokers, "--name", name, *traffic)

    assert run.returncode == 0, run.stdout + run.stderr
    assert all(line in run.stdout for line in ("events/s achieved", "Lag ", "p99", "Counts   right"))
    assert read_topic(brokers, f"{name}.assignments") == []


def test_load_scripts_never_take_over_a_topic_that_exists(brokers, name):
    create_topic(brokers, f"{name}.outcomes", 1)
    with pytest.raises(BetastreamError, match="cannot create the topic"):
        asyncio.run(admin.create(Cluster(brokers), [f"{name}.outcomes"], 1, {}))


def test_shares_that_cannot_both_hold_are_refused():
    run = generate("--late=0.6", "--missing=0.6")
    assert run.returncode == 1
    assert "add up to more than 1" in run.stderr
