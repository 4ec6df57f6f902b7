"""Arms that stay, with two real workers. The tests share them, and the last one kills one."""

import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import orjson
import pytest

from betastream import Allocator
from betastream.demo.worker import LocalWorker
from betastream.kafka.admin.topics import Topics
from betastream.web.lookup import peer
from load.chaos.link import Link
from tests.support import end_sessions, read_topic, send, wait_for
from tests.web.clients.server import FLAGS, Caller, in_thread, server
from tests.web.specs import check_reply

DEFINITIONS = """
[experiments.checkout]
arms = ["blue", "green"]
policy = "fixed"
weights = {{ blue = {blue}, green = {green} }}

[experiments.search]
arms = {arms}
policy = "fixed"
weights = {{ {search} }}
"""
RETIRING = {"arms": ["old", "new"], "search": "old = 1, new = 0"}


class Deployment(ExitStack):
    def __init__(self, brokers, folder):
        super().__init__()
        self.brokers, self.topics = brokers, Topics(f"test-{uuid.uuid4().hex[:10]}")
        self._config, self._folder, self.servers = folder / "betastream.toml", folder, []

    def start(self):
        self.define("blue")
        token = {"BETASTREAM_HTTP_CLIENT_TOKEN": "client"}
        self.workers = []
        for log in (self._folder / "1.log", self._folder / "2.log"):
            self.workers.append(LocalWorker(self.brokers, self.topics.name, self._config, log, env=token))
            self.callback(lambda log=log: print(log.read_text()))
            self.callback(self.workers[-1].kill)
        self.callers = [Caller(worker.url, "client") for worker in self.workers]
        for worker in self.workers:
            worker.wait_until(worker.is_ready)
        wait_for(lambda: [caller.metric("shards") for caller in self.callers] == [4, 4])
        self.api = self.enter_context(server(self.brokers, self.topics.name, client_token="client"))
        self.servers = [self.api, *self.callers]
        self.define("blue")
        self.reaches_every_shard(self.api)

    def define(self, arm, search=RETIRING, more=""):
        """Give all of `checkout`'s weight to one arm, and wait until every server has that."""
        text = DEFINITIONS.format(blue=int(arm == "blue"), green=int(arm == "green"), **search)
        self._config.write_text(text + more)
        for each in self.servers:
            wait_for(lambda each=each: weights(each)[arm] == 1)

    def reaches_every_shard(self, api):
        wait_for(lambda: not any(preview(api, f"probe-{n}")["metadata"]["fallback"] for n in range(40)))

    def enrol(self, units, api=None, experiment="checkout"):
        """Returns once their shards have them."""
        arms = [(api or self.api).assign(unit, experiment)["arm"] for unit in units]
        wait_for(lambda: [self.explain(unit, experiment)["arm"] for unit in units] == arms)

    def explain(self, unit, experiment="checkout"):
        query = {"experiment": experiment, "unit": unit}
        return check_reply(Caller(self.api.url).call("GET", "/api/explain", params=query))

    def logged(self, prefix):
        events = (orjson.loads(record.value) for record in read_topic(self.brokers, self.topics.assignments))
        return [event for event in events if event["unit"].startswith(prefix)]


def weights(api, experiment="checkout"):
    return {arm["arm"]: arm["weight"] for arm in api.allocation(experiment).json()["arms"]}


def preview(api, unit, **more):
    return api.post(FLAGS, {"context": {"targetingKey": unit, **more}}).json()["flags"][0]


def sure(api, unit):
    """A worker on a busy machine may miss its 50 ms."""
    return wait_for(lambda: not (given := api.assign(unit))["fallback"] and given)


def answer(arm, source, enrolled=True):
    return {"arm": arm, "probability": None, "enrolled": enrolled, "source": source, "fallback": False}


@pytest.fixture(scope="module")
def deployment(brokers, tmp_path_factory):
    with (
        pytest.MonkeyPatch.context() as patch,
        Deployment(brokers, tmp_path_factory.mktemp("stay")) as deployment,
    ):
        patch.setattr(peer, "ANSWER_S", 60)
        patch.setattr(peer, "_SILENT_S", 60)
        deployment.start()
        yield deployment


def test_a_unit_keeps_its_arm_on_every_server_by_its_own_id_or_a_linked_one(deployment):
    api, units = deployment.api, [f"own-{n}" for n in range(16)]
    deployment.define("blue")
    deployment.enrol(units)
    deployment.enrol(["own-0"], experiment="search")
    gone = [{"unit": "own-14", "withdrawn": True}, {"unit": "own-15", "withdrawn": True, "erase": True}]
    send(deployment.brokers, deployment.topics.assignments, gone)
    links = [{"unit": "far", "same_as": "near"}, {"unit": "near", "same_as": "own-1"}]
    assert api.post("/api/events", {"outcomes": links}).json()["accepted"] == 2
    deployment.define("green", {"arms": ["new", "newer"], "search": "new = 1, newer = 0"})

    for each in deployment.servers:
        assert [sure(each, unit) for unit in units[2:14]] == [answer("blue", "kept")] * 12
    wait_for(lambda: weights(api, "search")["new"] == 1)
    assert api.assign("own-0", "search")["arm"] == "new"

    wait_for(lambda: preview(api, "near")["value"] == "blue")
    assert preview(api, "near")["metadata"] == {"enrolled": False, "source": "linked", "fallback": False}
    assert api.assign("near") == answer("blue", "linked")
    assert api.assign("far")["arm"] == "green"
    assert preview(api, "login", same_as="own-0")["value"] == "blue"
    assert api.assign("login", same_as="own-0") == api.assign("login") == answer("blue", "linked")
    (link,) = wait_for(lambda: deployment.logged("login"))
    assert link.keys() == {"unit", "same_as", "timestamp"}
    assert deployment.logged("near") == []

    wait_for(lambda: api.assign("own-14") == answer("blue", "withdrawn", enrolled=False))
    wait_for(lambda: api.assign("own-15") == answer("green", "withdrawn", enrolled=False))
    explained = deployment.explain("own-3")
    assert explained["counts"] == {"default": ["pending"]} and "enrols it in arm 'blue'" in explained["text"]


def test_servers_with_different_weights_agree_on_a_new_unit_before_kafka_has_it(deployment):
    deployment.define("blue")
    link = Link([int(deployment.brokers.rpartition(":")[2])])
    with in_thread(link.open()), server(link.brokers, deployment.topics.name) as stale:
        wait_for(lambda: weights(stale)["blue"] == 1)
        deployment.reaches_every_shard(stale)
        link.silences += 1
        deployment.define("green")

        assert stale.assign("first-1", same_as="first-2")["probability"] == 1
        assert deployment.api.assign("first-1") == answer("blue", "kept")
        assert deployment.api.assign("first-2") == answer("blue", "linked")
        with ThreadPoolExecutor(4) as pool:
            for unit in (f"race-{n}" for n in range(20)):
                given = list(pool.map(lambda api, unit=unit: api.assign(unit), [stale, deployment.api] * 2))
                assert len({each["arm"] for each in given}) == 1
                assert sorted(each["source"] for each in given) == ["drawn", "kept", "kept", "kept"]
        # Though the server that drew it cannot log it.
        wait_for(lambda: deployment.explain("first-1")["arm"] == "blue")
        link.silences -= 1


def test_the_python_allocator_needs_only_the_client_token(deployment):
    deployment.define("blue", more='[experiments.shipped]\narms = ["a", "b"]\nserve = "b"\n')
    with Allocator(url=deployment.api.url, token="client") as allocator:
        assert allocator.wait_for("checkout", 120) and allocator.wait_for("shipped", 120)
        assert allocator.assign("checkout", "python").arm == "blue"
        served = allocator.assign("shipped", "python", earlier="a")
        assert (served.arm, served.enrolled) == ("b", False)
    assert [event["experiment"] for event in deployment.logged("python")] == ["checkout"]


def test_the_lookup_is_closed_to_outsiders(deployment):
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    upgrade["Sec-WebSocket-Key"] = "dGhlIHNhbXBsZSBub25jZQ=="
    for token in (None, "client"):
        assert Caller(deployment.workers[0].url, token).call("GET", "/lookup", upgrade).status_code == 404


def test_a_silent_owner_costs_a_fallback_and_a_dead_ones_units_keep_their_arms(deployment, monkeypatch):
    api, units = deployment.api, [f"fail-{n}" for n in range(24)]
    deployment.define("blue")
    deployment.enrol(units)
    deployment.define("green")
    victim, survivor = deployment.workers
    victim.process.send_signal(signal.SIGSTOP)
    with monkeypatch.context() as patch:
        patch.setattr(peer, "ANSWER_S", 0.05)
        fallbacks = api.metric("http_fallbacks_total")
        given = [api.assign(unit) for unit in units]
        missed = [each for each in given if each["fallback"]]
        assert api.metric("http_fallbacks_total") - fallbacks == len(missed) > 0
        assert all(each["arm"] == ("green" if each["fallback"] else "blue") for each in given)

    victim.kill()
    end_sessions(deployment.brokers, deployment.topics.name)
    deployment.reaches_every_shard(api)
    assert [sure(api, unit) for unit in units] == [answer("blue", "kept")] * len(units)

    last = deployment.callers[1].assign("last")
    assert survivor.stop() == 0
    assert [event["arm"] for event in deployment.logged("last")] == [last["arm"]]
