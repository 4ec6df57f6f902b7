"""A cluster that allows nothing but what `betastream topics` prints."""

import asyncio
import shlex
import subprocess
import sys
from functools import partial
from itertools import pairwise, product

import pytest
from aiokafka.protocol.admin import CreateAclsRequest
from click.testing import CliRunner

from betastream import Allocator
from betastream.cli import main
from betastream.kafka.connect.cluster import Cluster
from tests.kafka.conftest import PASSWORD, environment
from tests.support import create_topic, get_snapshot, read_topic, send, wait_for

# As Kafka's protocol numbers them.
RESOURCES = {"--topic": 2, "--group": 3}
OPERATIONS = {"Read": 3, "Write": 4, "DescribeConfigs": 10}
LITERAL = ALLOW = 3

PAGES = ["/", "/metrics", "/readyz", "/api/experiments"]
CONFIG = """
[experiments.checkout]
arms = ["blue", "control"]

[[sources]]
topic = "orders"
kind = "outcome"
"""


def printed_commands(*arguments):
    result = CliRunner().invoke(main, ["topics", *arguments], catch_exceptions=False)
    lines = result.output.replace("\\\n", "").splitlines()
    return [shlex.split(line) for line in lines if line.startswith("kafka-")]


def values(words, flag):
    return [value for word, value in pairwise(words) if word == flag]


async def allow(brokers, words):
    (principal,) = values(words, "--allow-principal")
    resources = [(kind, name) for flag, kind in RESOURCES.items() for name in values(words, flag)]
    async with Cluster(brokers).admin() as admin:
        for (kind, name), operation in product(resources, values(words, "--operation")):
            request = CreateAclsRequest(kind, name, LITERAL, principal, "*", OPERATIONS[operation], ALLOW)
            await admin._send_request(request)


def carry_out(brokers, words):
    if words[0] == "kafka-acls.sh":
        asyncio.run(allow(brokers, words))
    else:
        (topic,), (partitions,) = values(words, "--topic"), values(words, "--partitions")
        create_topic(
            brokers, topic, int(partitions), dict(each.split("=") for each in values(words, "--config"))
        )


def test_a_worker_and_an_allocator_need_no_more_and_show_no_secret(secured, name, start_worker, tmp_path):
    (tmp_path / "config.toml").write_text(CONFIG)
    create_topic(secured.admin, "orders")
    options = ["--name", name, "--config", str(tmp_path / "config.toml"), "--shards", "2"]
    for words in printed_commands(*options, "--principal", "User:worker"):
        carry_out(secured.admin, words)

    worker = start_worker(
        CONFIG, "--shards", "2", brokers=secured.sasl, env=environment(secured.scram("worker"))
    )
    with Allocator(secured.sasl, name=name, security=secured.scram("allocator")) as allocator:
        assert allocator.wait_for("checkout", 60)
        allocator.assign("checkout", "ann", "blue")
        allocator.assign("checkout", "bob", "blue")
        allocator.record("checkout", "ann", False)
        assert allocator.flush(60)
    send(secured.admin, "orders", [{"experiment": "checkout", "unit": "bob", "success": True}, b"garbage"])

    def blue():
        return get_snapshot(worker, "checkout")["metrics"]["default"]["arms"][0]

    wait_for(lambda: (blue()["successes"], blue()["failures"]) == (1, 1))
    wait_for(lambda: read_topic(secured.admin, f"{name}.dead-letters"))
    pages = b"".join(wait_for(partial(worker.get, path)) for path in PAGES)
    assert worker.stop() == 0
    assert PASSWORD.encode() not in pages + worker.log.read_bytes()


@pytest.mark.parametrize(
    ("password", "cause"), [("wrong", "refused our SCRAM"), (PASSWORD, "betastream topics")]
)
def test_a_worker_that_is_not_let_in_says_why_in_one_line(secured, name, start_worker, password, cause):
    env = environment(secured.scram("worker") | {"sasl.password": password})
    worker = start_worker(brokers=secured.sasl, env=env, wait=False)
    assert worker.process.wait(180) == 1
    (line,) = worker.log.read_text().splitlines()
    assert cause in line


def test_a_principal_reaches_kafkas_tool_as_one_word(tmp_path):
    principal = "User:CN=Ann O'Neil,O=$HOME"
    for tool in ("kafka-topics.sh", "kafka-acls.sh"):
        (tmp_path / tool).write_text('#!/bin/sh\nprintf "%s\\n" "$@"')
        (tmp_path / tool).chmod(0o755)
    script = subprocess.check_output([sys.executable, "-m", "betastream", "topics", "--principal", principal])
    words = subprocess.check_output(
        ["/bin/sh", "-s", "--", "--mine"], input=script, env={"PATH": str(tmp_path)}
    )
    assert {principal, "--mine"} <= set(words.decode().splitlines())
