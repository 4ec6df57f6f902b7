import re

import pytest
from aiohttp.test_utils import make_mocked_request

from betastream.errors import BetastreamError
from betastream.web.access import Access
from betastream.web.options import HttpOptions
from tests.web.clients.server import FLAGS, Caller
from tests.web.specs import SPECS
from tests.web.test_access import parse

LOCAL = {"Host": "localhost:8040", "Content-Type": "application/json; charset=utf-8"}
CLIENT = {"Host": "api.example", "Authorization": "Bearer client"}
SHOP = frozenset(["https://shop.example"])

# Every route that the specification has under /api or /ofrep, and whether it is a client's.
ROUTES = [
    (method.upper(), re.sub(r"\{\w+\}", "checkout", path), "security" in operation)
    for path, methods in SPECS["openapi.yaml"]["paths"].items()
    for method, operation in methods.items()
    if method != "parameters" and path.startswith(("/api/", "/ofrep/"))
]


def status(url, token, method, path, headers=None):
    with Caller(url, token).call(method, path, headers, json={}, stream=True) as reply:
        return reply.status_code


def test_each_token_opens_only_its_own_routes(api):
    assert sum(is_clients for _, _, is_clients in ROUTES) == 5
    for method, path, is_clients in ROUTES:
        opening = {
            token for token in ("client", "results", None) if status(api.url, token, method, path) != 401
        }
        assert opening == {"client" if is_clients else "results"}, path


@pytest.mark.parametrize("options", [{"open": True}, {"token": "results"}])
def test_a_deployment_behind_a_proxy_gains_no_open_route(shop, options):
    new = [(method, path) for method, path, is_clients in ROUTES if is_clients]
    with shop.serve(**options) as api:
        for token in (None, "results"):
            assert {status(api.url, token, *route) for route in new} == {403}
            assert status(api.url, token, "GET", "/lookup") == 404
        assert status(api.url, None, "GET", "/api/explain") in (401, 403)


@pytest.mark.parametrize(
    ("http", "headers", "expected"),
    [
        (HttpOptions(), LOCAL, 200),
        (HttpOptions("::1"), LOCAL | {"Host": "[::1]:8040"}, 200),
        (HttpOptions(), LOCAL | {"Host": "rebound.example"}, 403),
        (HttpOptions(), {"Content-Type": "application/json"}, 403),
        (HttpOptions(), LOCAL | {"Content-Type": "text/plain; application/json"}, 403),
        (HttpOptions(), {"Host": "localhost"}, 403),
        *(
            (HttpOptions(), LOCAL | {header: "a"}, 403)
            for header in (
                "Forwarded",
                "x-forwarded-for",
                "X-Forwarded-Host",
                "X-Real-IP",
                "Via",
                "Client-IP",
            )
        ),
        (HttpOptions("0.0.0.0"), LOCAL, 403),
        (HttpOptions("0.0.0.0", open=True), LOCAL, 403),
        (HttpOptions("0.0.0.0", token="client"), LOCAL | CLIENT, 403),
        (HttpOptions("0.0.0.0", client_token="client"), CLIENT | {"Via": "proxy"}, 200),
        (HttpOptions(client_token="client"), LOCAL, 401),
        (HttpOptions(open=True, client_token="client"), LOCAL, 401),
        (HttpOptions(), LOCAL | {"Origin": "http://localhost:8040"}, 200),
        (HttpOptions(), LOCAL | {"Origin": "http://localhost:3000"}, 403),
        (HttpOptions(), LOCAL | {"Origin": "null"}, 403),
        (HttpOptions(origins=SHOP), LOCAL | {"Origin": "https://shop.example"}, 200),
        (HttpOptions(origins=SHOP), LOCAL | {"Origin": "https://shop.example.net"}, 403),
        (HttpOptions(client_token="client"), CLIENT | {"Origin": "https://shop.example"}, 403),
        (
            HttpOptions(client_token="client"),
            CLIENT | {"Origin": "https://a", "Sec-Fetch-Site": "same-origin"},
            200,
        ),
        (HttpOptions(client_token="client", origins=frozenset("*")), CLIENT | {"Origin": "https://a"}, 200),
    ],
)
def test_who_may_assign_and_log(http, headers, expected):
    refusal = Access(http).client_refusal(make_mocked_request("POST", "/api/assign", headers))
    assert (refusal.status if refusal else 200) == expected


@pytest.mark.parametrize(
    ("http", "headers", "expected"),
    [
        (HttpOptions(), LOCAL, 200),
        (HttpOptions(), LOCAL | {"X-Forwarded-For": "a"}, 403),
        (HttpOptions("0.0.0.0"), LOCAL, 403),
        (HttpOptions("0.0.0.0", open=True), LOCAL, 403),
        (HttpOptions("0.0.0.0", token="client"), CLIENT, 200),
    ],
)
def test_who_may_ask_about_one_unit(http, headers, expected):
    refusal = Access(http).unit_refusal(make_mocked_request("GET", "/api/explain", headers))
    assert (refusal.status if refusal else 200) == expected


def test_a_browser_is_let_in_from_a_named_origin_and_to_no_results(api):
    named, other = {"Origin": "https://shop.example"}, {"Origin": "https://other.example"}
    allowed = "Access-Control-Allow-Origin"
    asked = Caller(api.url).call("OPTIONS", FLAGS, named | {"Access-Control-Request-Method": "POST"})
    assert (asked.status_code, asked.headers[allowed]) == (204, named["Origin"])
    assert "Authorization" in asked.headers["Access-Control-Allow-Headers"]
    for reply in (api.allocation(headers=named), api.allocation("nothing", named)):
        assert reply.headers[allowed] == named["Origin"]
        assert "ETag" in reply.headers["Access-Control-Expose-Headers"]
    refused = Caller(api.url).call("OPTIONS", FLAGS, other)
    assert refused.status_code == 403 and allowed not in refused.headers
    results = Caller(api.url, "results").call("GET", "/api/experiments/checkout", named)
    assert results.ok and allowed not in results.headers


def test_the_clients_options_are_read_or_refused(tmp_path, monkeypatch):
    origins = ["HTTPS://Shop.example:443/", "http://localhost:3000"]
    assert parse(*(f"--http-origin={each}" for each in origins)).origins == SHOP | {origins[1]}
    for origin in ("shop.example", "https://shop.example/cart", "https://*.example", "null", "*"):
        with pytest.raises(BetastreamError, match="--http-origin"):
            parse("--http-origin", origin)
    (tmp_path / "token").write_text("filed\n")
    monkeypatch.setenv("BETASTREAM_HTTP_CLIENT_TOKEN", "sesame")
    assert parse().client_token == "sesame" and "sesame" not in repr(parse())
    assert parse("--http-client-token-file", str(tmp_path / "token")).client_token == "filed"
    monkeypatch.setenv("BETASTREAM_HTTP_TOKEN", "sesame")
    with pytest.raises(BetastreamError, match="must differ"):
        parse()
