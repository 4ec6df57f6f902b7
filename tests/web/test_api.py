import socket
import subprocess
import sys
from urllib.parse import quote

import orjson
import pytest
import requests

from betastream.model.instants import iso
from tests.support import wait_for
from tests.web.samples import CONVERSIONS, first_release, judged, snapshots
from tests.web.specs import check_reply

RATES = {"blue": 0.6, "control": 0.1, "green": 0.2}
TUESDAY_MS = 1_798_502_400_000  # 2026-12-29


@pytest.fixture(scope="module")
def checkout():
    return snapshots(RATES, CONVERSIONS, steps=6, groups=["north", "south"])


def test_any_name_can_be_asked_for(site, checkout):
    names = ["a/b", "a//b/", "a.b", "50% + more?#", "%2F", "🎉", "<script>", "two\nlines", ".."]
    site.publish(*(checkout[0] | {"experiment": name} for name in names))

    for name in names[:-1]:
        assert site.get(f"/api/experiments/{quote(name, safe='')}").json()["experiment"] == name
    assert site.get("/api/experiments/a/b").json()["experiment"] == "a/b"
    assert site.get("/api/experiments/", experiment="..").json()["experiment"] == ".."
    assert check_reply(site.get("/api/experiments/nothing"), "/api/experiments/{name}", 404)


def test_an_etag_holds_until_the_snapshot_changes(site, checkout):
    site.publish(checkout[0])
    etag = {"If-None-Match": site.get("/api/experiments/checkout").headers["ETag"]}
    assert site.get("/api/experiments/checkout", etag).status_code == 304

    site.publish(checkout[1])
    assert check_reply(site.get("/api/experiments/checkout", etag), "/api/experiments/{name}") == checkout[1]


def test_the_list_is_searched_filtered_sorted_and_paged(site, checkout):
    first, last = checkout[0], checkout[-1]
    site.publish(first | {"experiment": "Banner"}, first | {"experiment": "cart", "incomplete": True}, last)

    def names(**query):
        return [
            row["experiment"] for row in check_reply(site.get("/api/experiments", **query))["experiments"]
        ]

    assert names() == ["Banner", "cart", "checkout"]
    assert names(q="bAN") == ["Banner"]
    assert names(only="warnings") == ["cart"]
    assert names(only="winners") == ["checkout"]
    assert names(sort="traffic", limit=2) == ["checkout", "Banner"]
    assert names(offset=2) == ["checkout"]
    (row,) = site.get("/api/experiments", q="check").json()["experiments"]
    assert (row["leader"]["arm"], row["winner"], row["assigned"]) == ("blue", "blue", 3_600)
    for bad in ({"limit": "-1"}, {"offset": "²"}, {"sort": "size"}):
        assert next(iter(bad)) in check_reply(site.get("/api/experiments", **bad), status=400)["error"]


def test_mab_gets_a_beta_for_each_arm_that_may_have_traffic(site, checkout):
    config = '[experiments.harm]\narms = ["new", "old"]\nbetter = "lower"\nprior = [0.5, 0.5]'
    harm = snapshots({"a-stray": 0.5, "old": 0.2}, config, "harm", steps=1)[0]
    site.publish(checkout[-1], harm)

    def shapes(arms):
        return [{shape: arm.get("compared", arm)[shape] for shape in ("alpha", "beta")} for arm in arms]

    posted = requests.post(f"{site.url}/api/mab?experiment=checkout", json="a context", timeout=30)
    assert check_reply(posted) == shapes(checkout[-1]["live"]["arms"])
    chosen = site.get("/api/mab", experiment="checkout", estimate="settled", arm=["green", "control", "blue"])
    assert chosen.json() == shapes(checkout[-1]["metrics"]["default"]["arms"])[::-1]
    old = harm["metrics"]["default"]["arms"][-1]
    swapped = [{"alpha": 1, "beta": 1}, {"alpha": old["beta"], "beta": old["alpha"]}]
    assert check_reply(site.get("/api/mab", experiment="harm")) == swapped


def test_an_arm_that_is_out_neither_leads_nor_goes_to_mab(site, checkout):
    for status in ("harmful", "retired", "stray", "beaten"):
        snapshot = judged(checkout[-1], {"blue": status}, state="inconclusive")
        for number, (arm, p_best) in enumerate(zip(snapshot["live"]["arms"], (0.7, 0.1, 0.2), strict=True)):
            arm.update(compared={"alpha": number + 1, "beta": 9}, p_best=p_best)
        site.publish(snapshot)
        assert [arm["alpha"] for arm in site.get("/api/mab", experiment="checkout").json()] == [2, 3]
        assert site.get("/api/mab", experiment="checkout", arm="blue").json() == [{"alpha": 1, "beta": 9}]
        (row,) = check_reply(site.get("/api/experiments"))["experiments"]
        assert (row["leader"]["arm"], row["verdict"]) == ("green", "inconclusive")

    snapshot["arms"][0]["weight"] = 0.01
    snapshot["live"]["arms"][2]["p_best"] = 0.7
    site.publish(snapshot)
    assert len(site.get("/api/mab", experiment="checkout").json()) == 3
    assert site.get("/api/experiments").json()["experiments"][0]["leader"] is None

    old = first_release()
    site.publish(old | {"experiment": "old"})
    assert check_reply(site.get("/api/experiments/old"), "/api/experiments/{name}")
    assert check_reply(site.get("/api/experiments", q="old"))["experiments"][0]["leader"]["arm"] == "blue"
    assert site.get("/api/mab", experiment="old").json()[0]["alpha"] == old["live"]["arms"][0]["alpha"]


def test_tuesdays_weights_are_exact_after_a_restart_though_memory_is_thinned(site, checkout):
    minutes = range(3_000)
    site.record([checkout[n % 6] | {"version": n, "as_of": iso(TUESDAY_MS + n * 60_000)} for n in minutes])
    site.server.stop()
    site.start()

    wait_for(lambda: site.get("/api/history", experiment="checkout").ok)
    points = check_reply(site.get("/api/history", experiment="checkout"))["points"]
    thinned_out = min(set(minutes[700:]) - {point["version"] for point in points})
    at = iso(TUESDAY_MS + thinned_out * 60_000 + 59_999)
    answer = check_reply(site.get("/api/weights", experiment="checkout", at=at))
    assert answer["version"] == thinned_out
    assert [arm["weight"] for arm in answer["arms"]] == [
        arm["weight"] for arm in checkout[thinned_out % 6]["arms"]
    ]

    assert (
        site.get("/api/history", experiment="checkout", since=points[-2]["time"]).json()["points"]
        == points[-2:]
    )
    assert site.get("/api/weights", experiment="checkout", at="2026-12-29").json()["version"] == 0
    assert site.get("/api/weights", experiment="checkout", at="2026-12-28").status_code == 404
    assert site.get("/api/weights", experiment="checkout", at="Tuesday").status_code == 400


def test_a_stalled_viewer_holds_up_neither_another_viewer_nor_a_stop(site, checkout):
    bulky = checkout[0] | {"padding": "x" * 900_000}
    crowd = [f"e{number}" for number in range(12)]
    site.publish(*(bulky | {"experiment": name} for name in crowd), checkout[0])
    query = "&".join(f"experiment={name}" for name in ["checkout", *crowd])

    with (
        socket.create_connection(("127.0.0.1", site.port)) as stalled,
        requests.get(f"{site.url}/api/stream?experiment=checkout", stream=True, timeout=30) as reply,
    ):
        stalled.sendall(f"GET /api/stream?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        events = (orjson.loads(line[6:]) for line in reply.iter_lines() if line.startswith(b"data: "))
        assert next(events) == checkout[0]
        site.publish(checkout[1])
        assert next(events) == checkout[1]
        assert site.server.stop() == 0


def test_serve_waits_for_its_topic_and_says_so(bare_site):
    bare_site.start()
    assert bare_site.get("/livez").ok
    assert bare_site.get("/readyz").status_code == 503
    assert bare_site.topics.snapshots in check_reply(bare_site.get("/api/experiments"), status=503)["error"]

    bare_site.create_topics()
    wait_for(lambda: bare_site.get("/readyz").ok)


def test_a_port_in_use_is_one_line(brokers):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        command = [sys.executable, "-m", "betastream", "serve", "--brokers", brokers, "--http", address]
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and address in line and "in use" in line
