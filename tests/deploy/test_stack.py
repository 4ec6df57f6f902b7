"""Kafka, both workers, the simulator and Prometheus, each with the settings that Compose gives it."""

import json
import re
import subprocess

import pytest
import requests

from betastream.runtime.processes import LOOPBACK, is_listening
from tests.deploy.stack import ROOT, Stack
from tests.programs import program
from tests.support import send, wait_for
from tests.web.clients.server import Caller

WORKERS = ("worker-1", "worker-2")
PANELS = json.loads((ROOT / "deploy/grafana/dashboards/betastream.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]


@pytest.fixture(scope="module")
def stack(needs_kafka, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack")) as stack:
        prometheus = stack.start_prometheus()
        stack.start_kafka()
        workers = [stack.start_betastream(worker) for worker in WORKERS]
        stack.start_betastream("simulator")
        for worker in workers:
            worker.wait_until(lambda title=worker.title: stack.is_healthy(title))
        prometheus.wait_until(lambda: is_listening(stack.port("prometheus", 9090)))
        # Through the listener that Compose publishes on the host.
        send(f"{LOOPBACK}:{stack.port('kafka', 9092)}", "demo.outcomes", [b"garbage"])
        yield stack


def get(stack, service, port, path, **query):
    reply = requests.get(stack.url(service, port) + path, params=query, timeout=30)
    assert reply.ok, reply.text
    return reply


def test_either_worker_shows_the_simulators_purchases(stack):
    def purchases(worker):
        snapshot = get(stack, worker, 8040, "/api/experiments/checkout").json()
        return sum(arm["successes"] for arm in snapshot["metrics"]["purchase"]["arms"])

    wait_for(lambda: all(map(purchases, WORKERS)))
    wait_for(lambda: stack.is_healthy("simulator"))


def test_the_workers_find_each_other_to_keep_arms(stack):
    first, second = (Caller(stack.url(worker, 8040), "client") for worker in WORKERS)
    for unit in (f"visitor-{number}" for number in range(16)):
        arm = wait_for(lambda unit=unit: not (given := first.assign(unit))["fallback"] and given["arm"])
        wait_for(
            lambda unit=unit, arm=arm: {"arm": arm, "source": "kept"}.items() <= second.assign(unit).items()
        )


def test_prometheus_answers_every_query_of_the_grafana_dashboard(stack):
    def answer(query):
        query = query.replace("$job", "betastream").replace("$__rate_interval", "1m")
        return get(stack, "prometheus", 9090, "/api/v1/query", query=query).json()["data"]["result"]

    wait_for(lambda: [each["value"][1] for each in answer("up")] == ["1", "1"])

    @wait_for
    def all_are_answered():
        assert [query for query in QUERIES if not answer(query)] == []
        return True


def test_the_metrics_pass_promtool_name_no_experiment_and_hold_all_that_the_rules_use(stack):
    metrics = get(stack, "worker-1", 8040, "/metrics").text
    subprocess.run([program("promtool"), "check", "metrics"], input=metrics, text=True, check=True)
    assert "checkout" not in metrics

    expressions = (ROOT / "deploy/prometheus/rules.yml").read_text() + " ".join(QUERIES)
    used = re.findall(r"(?<!:)\b((?:betastream|process)_\w+?)(?:_bucket)?\b", expressions)
    assert set(used) <= set(re.findall(r"^# TYPE (\w+)", metrics, re.MULTILINE))
