import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import orjson
import pytest

from betastream import Allocator
from tests.client.test_allocator import Log, snapshot
from tests.support import wait_for


class Api(BaseHTTPRequestHandler):
    def do_GET(self):
        status = 304 if self.headers["If-None-Match"] == '"1"' else 200
        if self.headers["Authorization"] != "Bearer open-sesame":
            status = 401
        self.server.statuses.append(status)
        self.send_response(status)
        self.send_header("ETag", '"1"')
        self.end_headers()
        if status == 200:
            self.wfile.write(orjson.dumps(snapshot(1, blue=1)))


@pytest.fixture
def api():
    with ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        server.statuses, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def test_an_experiment_is_polled_once_asked_for_and_not_sent_twice(api):
    with Allocator(url=api.url, token="open-sesame", sink=Log()) as allocator:
        wait_for(lambda: allocator.assign("checkout", "ann").arm == "blue")
        wait_for(lambda: api.statuses[:2] == [200, 304])


def test_a_wrong_token_is_reported_but_not_shown(api, caplog):
    with Allocator(url=api.url, token="open-barley", sink=Log()) as allocator:
        allocator.assign("checkout", "ann")
        wait_for(lambda: "401: check the token" in caplog.text)
    assert "barley" not in caplog.text
