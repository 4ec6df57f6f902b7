import click
import pytest
from aiohttp.test_utils import make_mocked_request

from betastream.cli.http_options import http_options
from betastream.errors import BetastreamError
from betastream.web.access import Access
from betastream.web.options import HttpOptions
from tests.support import send, wait_for
from tests.web.samples import snapshots

BEARER = {"Authorization": "Bearer sesame"}


@pytest.mark.parametrize(
    ("http", "headers", "status"),
    [
        (HttpOptions(), {"Host": "127.0.0.1:8040"}, 200),
        (HttpOptions(), {"Host": "LOCALHOST:8040"}, 200),
        (HttpOptions("::1"), {"Host": "[::1]:8040"}, 200),
        (HttpOptions(), {"Host": "rebound.example:8040"}, 403),
        (HttpOptions(), {"Host": "127.0.0.1.rebound.example"}, 403),
        (HttpOptions(), {"Host": "["}, 403),
        (HttpOptions("0.0.0.0"), {"Host": "localhost"}, 403),
        (HttpOptions("0.0.0.0", open=True), {"Host": "wall.example"}, 200),
        (HttpOptions("0.0.0.0", token="sesame"), BEARER, 200),
        (HttpOptions("0.0.0.0", token="sesame"), {"Authorization": "Bearer sésame"}, 401),
        (HttpOptions(token="sesame"), {"Host": "localhost"}, 401),
    ],
)
def test_who_may_see_results(http, headers, status):
    refusal = Access(http).refusal(make_mocked_request("GET", "/api/experiments", headers))
    assert (refusal.reply().status if refusal else 200) == status


def parse(*arguments):
    given = []
    click.command()(http_options(lambda http: given.append(http))).main(arguments, standalone_mode=False)
    return given[0]


def test_options_are_read_or_refused(tmp_path):
    token = tmp_path / "token"
    token.write_text("sesame\n")
    assert parse() == HttpOptions("127.0.0.1", 8040)
    assert parse("--http", "[::1]:80", "--http-token-file", str(token)) == HttpOptions("::1", 80, "sesame")
    for address in ("8040", ":8040", "localhost:99999", "localhost:0", "http://localhost:8040"):
        with pytest.raises(BetastreamError, match="HOST:PORT"):
            parse("--http", address)
    with pytest.raises(BetastreamError, match="contradict"):
        parse("--http-open", "--http-token-file", str(token))
    for text in ("\n", "x" * 9_000):
        token.write_text(text)
        with pytest.raises(BetastreamError, match="token"):
            parse("--http-token-file", str(token))


def test_a_token_guards_every_result_but_not_the_probes(bare_site):
    site = bare_site
    site.create_topics()
    send(site.brokers, site.topics.snapshots, snapshots({'a"\n': 0.3, "b": 0.5}, steps=1), key=b"checkout")
    site.start("--arm-metrics", env={"BETASTREAM_HTTP_TOKEN": "sesame"})
    wait_for(lambda: site.get("/readyz").ok)

    for path in ("experiments", "experiments/checkout", "stream", "history", "weights", "mab", "explain"):
        assert site.get(f"/api/{path}", experiment="checkout").status_code == 401
    assert site.get("/api/experiments/checkout", BEARER).ok
    assert all(site.get(path).ok for path in ("/", "/livez", "/metrics", "/spec/openapi.yaml"))
    assert "checkout" not in site.get("/metrics").text
    assert r'betastream_arm_weight{arm="a\"\n",experiment="checkout"}' in site.get("/metrics", BEARER).text
    assert "sesame" not in site.log.read_text()


def test_arms_stay_out_of_the_metrics_unless_asked_for(site):
    site.publish(*snapshots({"a": 0.3, "b": 0.5}, steps=1))
    assert "checkout" not in site.get("/metrics").text
