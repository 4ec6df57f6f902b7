"""The allocator against a stand-in for the HTTP API, which can be made to refuse."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson
import pytest

from betastream import Allocator
from betastream.errors import BetastreamError
from tests.client.test_allocator import Log, snapshot
from tests.support import wait_for

TOKENS = {"/api/allocation": "client", "/api/events": "client", "/api/experiments/": "results"}


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        allocation = {"traffic": 0, "control": "blue"}
        fields = allocation if self.path.startswith("/api/allocation") else {"allocation": allocation}
        self.answer(304 if self.headers["If-None-Match"] == '"1"' else 200, snapshot(1, green=1) | fields)

    def do_POST(self):
        body = orjson.loads(self.rfile.read(int(self.headers["Content-Length"])))
        units = [event["unit"] for event in body["assignments"] + body["outcomes"]]
        status = 413 if len(units) > 100 else self.server.script.pop(0) if self.server.script else 200
        rejected = [{"reason": "placeholder_id"}] * units.count("guest")
        self.server.units += units * (status == 200)
        self.answer(status, {"accepted": len(units) - len(rejected), "rejected": rejected})

    def answer(self, status, body):
        if self.headers["Authorization"] != f"Bearer {TOKENS[self.path.partition('?')[0]]}":
            status = 401
        self.server.statuses.append(status)
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.end_headers()
        if status == 200:
            self.wfile.write(orjson.dumps(body))


@pytest.fixture
def api():
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.statuses, server.script, server.units = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("token", "statuses"), [("client", [200, 304]), ("results", [401, 200, 304])])
def test_an_experiment_is_polled_once_asked_for_and_not_sent_twice(api, token, statuses):
    with Allocator(url=api.url, token=token, sink=Log()) as allocator:
        wait_for(lambda: allocator.assign("checkout", "ann").arm == "blue")
        wait_for(lambda: api.statuses[: len(statuses)] == statuses)


def test_a_wrong_token_is_reported_but_not_shown(api, caplog):
    with Allocator(url=api.url, token="open-barley", sink=Log()) as allocator:
        allocator.assign("checkout", "ann")
        wait_for(lambda: "401: check the token" in caplog.text)
    assert "barley" not in caplog.text


def test_events_outlast_an_outage_and_a_small_limit_and_rejected_ones_are_counted(api):
    api.script, units = [200, 503], [*map(str, range(300)), "guest"]
    with Allocator(url=api.url, token="client") as allocator:
        for unit in units:
            allocator.record(None, unit, True)
        assert not allocator.flush(60)
        assert (allocator.status(), api.units) == ((300, 0, 1), units)
        with pytest.raises(BetastreamError, match="takes no withdrawals or erasures"):
            allocator.erase("ann")
