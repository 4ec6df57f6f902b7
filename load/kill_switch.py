"""Times how long each kind of client takes to obey an edit of `serve`, against a real worker.

    python -m load.kill_switch [--rounds N] [--brokers HOST:PORT]

The target is 2 s from saving the file. The deployment is idle, which is the slowest case for ingest and
the join: their fetches wait longest.
"""

import random
import statistics
import tempfile
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import click
import requests

from betastream import Allocator
from betastream.demo.worker import LocalWorker
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.local import local_kafka

TARGET_S = 2
CONFIG = '[experiments.e]\narms = ["a", "b"]\nmissing = "failure"\nserve = "{}"\n'
TOKEN = "load-kill-switch-token"


def start_clients(stack, brokers, name, url):
    """By kind, a function that gives a returning unit's arm."""
    session = stack.enter_context(requests.Session())
    session.trust_env, session.headers["Authorization"] = False, f"Bearer {TOKEN}"
    by_kafka = stack.enter_context(Allocator(Cluster(brokers), name=name))
    by_http = stack.enter_context(Allocator(url=url, token=TOKEN))

    def post(path, **body):
        return session.post(url + path, json=body, timeout=10).json()

    return {
        "Allocator, by Kafka": lambda: by_kafka.assign("e", "ann", "a").arm,
        "Allocator, by HTTP": lambda: by_http.assign("e", "ann", "a").arm,
        "/api/assign": lambda: post("/api/assign", experiment="e", unit="ann").get("arm"),
        "OFREP": lambda: post("/ofrep/v1/evaluate/flags/e", context={"targetingKey": "ann"}).get("value"),
    }


def time_until(clients, arm):
    began, took = time.monotonic(), {}
    while waiting := clients.keys() - took.keys():
        if time.monotonic() - began > 60:
            raise click.ClickException(f"{', '.join(waiting)} never gave {arm}")
        took |= {kind: time.monotonic() - began for kind in waiting if clients[kind]() == arm}
        time.sleep(0.02)
    return took


@click.command()
@click.option("--rounds", default=30, help="Edits to time.")
@click.option("--brokers", help="Use this Kafka instead of starting one.")
def main(rounds, brokers):
    with ExitStack() as stack:
        brokers = brokers or stack.enter_context(local_kafka()).brokers
        name, scratch = (
            f"load-serve-{uuid.uuid4().hex[:8]}",
            Path(stack.enter_context(tempfile.TemporaryDirectory())),
        )
        (config := scratch / "betastream.toml").write_text(CONFIG.format("b"))
        options, env = ["--data", str(scratch)], {"BETASTREAM_HTTP_CLIENT_TOKEN": TOKEN}
        worker = LocalWorker(brokers, name, config, scratch / "worker.log", options, env)
        stack.callback(worker.kill)
        worker.wait_until(worker.is_ready)
        clients, times = start_clients(stack, brokers, name, worker.url), []
        time_until(clients, "b")
        for number in range(rounds):
            time.sleep(random.random())  # so that edits fall at every phase of the polls
            config.write_text(CONFIG.format(arm := "ab"[number % 2]))
            times.append(time_until(clients, arm))
    print(f"Seconds from saving the file, over {rounds} edits\n{'':20}  median  worst")
    for kind in clients:
        own = [each[kind] for each in times]
        print(f"{kind:20}  {statistics.median(own):6.2f}  {max(own):5.2f}")
    if max(max(each.values()) for each in times) > TARGET_S:
        raise click.ClickException(f"an edit missed the target of {TARGET_S} s")


if __name__ == "__main__":
    main()
