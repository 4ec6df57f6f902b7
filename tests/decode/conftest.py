import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.asked.append(self.path)
        server.last_headers = self.headers
        if server.outages:
            status, body = server.outages.pop()
        elif server.authorization != self.headers["Authorization"]:
            status, body = 401, {"error_code": 401}
        elif found := server.schemas.get(self.path.partition("?")[0]):
            status, body = 200, found
        else:
            status, body = 404, {"error_code": 40403, "message": "Schema not found"}
        if status:  # else hang up
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    """A mock Schema Registry on loopback. `schemas` maps paths to replies, and `outages` come first."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.schemas, server.outages, server.asked, server.authorization = {}, [], [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
