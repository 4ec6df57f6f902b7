import gzip
import socket
from urllib.parse import urlsplit

import orjson
import pytest

from betastream.web.clients.intake import BATCH_BYTES, BATCH_EVENTS, QUESTION_BYTES, Rate
from betastream.web.replies import Refusal
from load.chaos.link import Link
from tests.support import wait_for
from tests.web.clients.server import FLAGS, in_thread
from tests.web.specs import check_reply


def test_good_events_are_in_kafka_by_the_reply_and_each_bad_one_is_named(shop, api):
    assigned = {"experiment": "e", "unit": "mixed-1", "arm": "a"}
    outcome = {"unit": "mixed-2", "success": True, "extra": [1]}
    correction = {"experiment": "e", "timestamp": "2026-01-01", "correction": True}
    assignments = [
        assigned | {"arm": None},
        assigned,
        assigned | {"withdrawn": 1},
        5,
        assigned | {"unit": "Null"},
    ]
    outcomes = [outcome | correction, outcome | {"timestamp": "2999-01-01"}, outcome, None]
    receipt = check_reply(api.post("/api/events", {"assignments": assignments, "outcomes": outcomes}))
    assert receipt["accepted"] == 2
    assert [(each["kind"], each["index"], each["reason"]) for each in receipt["rejected"]] == [
        ("assignment", 0, "missing_field"),
        ("assignment", 2, "not_allowed"),
        ("assignment", 3, "malformed"),
        ("assignment", 4, "placeholder_id"),
        ("outcome", 0, "not_allowed"),
        ("outcome", 1, "future_time"),
        ("outcome", 3, "malformed"),
    ]
    assert shop.logged("mixed") == [assigned]
    assert list(map(orjson.loads, shop.written("outcomes", "mixed"))) == [outcome]
    erasures = [{"unit": "mixed-3", "withdrawn": True, "erase": True}, {"unit": "mixed-3", "erase": True}]
    erasures += [{"unit": "mixed-3", "same_as": "mixed-4", "withdrawn": True}, assigned | {"erase": True}]
    assert api.post("/api/events", {"assignments": erasures}).json()["accepted"] == 0
    assert check_reply(api.post("/api/events", {})) == {"accepted": 0, "rejected": []}


def test_events_are_judged_as_they_are_spelt_and_written_unchanged(shop, api):
    good = [
        rb'{"unit":"spelt-1","success":1,"title":"half \ud83d","path":"C:\\udd00"}',
        b'{"unit":"spelt-\\ud83d\\ude00",\n "success":0}',
    ]
    bad = [
        rb'{"unit":"spelt-\ud83d","success":1}',
        rb'{"unit":"spelt-3","success":1,"experiment":"e","timestamp":1,"correctio\u006e":true}',
        b'{"unit":"spelt-4","success":1,"deep":' + b"[" * 300 + b"]" * 300 + b"}",
    ]
    body = b'{"outcomes":[' + b",".join(good + bad) + b"]}"
    receipt = check_reply(api.post("/api/events", gzip.compress(body), {"Content-Encoding": "gzip"}))
    assert [each["reason"] for each in receipt["rejected"]] == ["malformed", "not_allowed", "too_deep"]
    assert shop.written("outcomes", "spelt") == good


def test_a_full_batch_is_written_whole_whatever_names_it_holds(shop, api):
    events = [{"experiment": "e", "unit": f"full-{n}", "arm": n} for n in range(BATCH_EVENTS)]
    assert check_reply(api.post("/api/events", {"assignments": events}))["accepted"] == BATCH_EVENTS
    assert shop.logged("full-") == events


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"", {}, 400),
        (b"[]", {}, 400),
        (b'{"outcome": []}', {}, 400),
        (b'{"outcomes": {}}', {}, 400),
        (b'{"outcomes": [' + b"[" * 500_000, {}, 400),
        (b"{}", {"Content-Encoding": "gzip"}, 400),
        (orjson.dumps({"outcomes": [0] * (BATCH_EVENTS + 1)}), {}, 413),
        (gzip.compress(b" " * 20 * BATCH_BYTES + b"{}"), {"Content-Encoding": "gzip"}, 413),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_is_refused(api, body, headers, status):
    assert api.post("/api/events", body, headers).status_code == status


@pytest.mark.parametrize(
    ("path", "limit"),
    [("/api/events", BATCH_BYTES), ("/api/assign", QUESTION_BYTES), (FLAGS, QUESTION_BYTES)],
)
def test_a_large_body_is_refused_before_it_is_sent(api, path, limit):
    head = f"POST {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer client\r\n"
    head += f"Content-Length: {limit + 1}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", urlsplit(api.url).port), timeout=60) as connection:
        connection.sendall(head.encode())
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert api.call("POST", path, data=iter([b" " * limit, b"{}"])).status_code == 413


def test_a_rate_allows_a_seconds_worth_and_then_its_pace():
    now_s = 0.0
    rate = Rate(10, "things", lambda: now_s)

    def passed(tries, amount=1):
        for count in range(tries):
            try:
                rate.spend(amount)
            except Refusal as refusal:
                return count, refusal.status, refusal.headers["Retry-After"]
        return tries

    assert passed(20) == (10, 429, "1")
    now_s += 0.5
    assert passed(20) == (5, 429, "1")
    now_s += 3_600
    assert passed(2, 35) == (1, 429, "3")
    now_s += 3
    assert passed(1) == 1


def test_clients_past_a_rate_are_told_to_wait(shop):
    batch = {"outcomes": [{"unit": "rate", "success": 1}] * 1_000}
    with shop.serve(request_rate=2, event_rate=1) as api:
        assert api.post("/api/events", batch).ok
        refused = api.post("/api/events", batch)
        assert "1 events" in check_reply(refused, status=429)["error"]
        assert int(refused.headers["Retry-After"]) > 900
        wait_for(lambda: api.allocation().status_code == 429)
    assert len(shop.written("outcomes", "rate")) == 1_000


def test_while_kafka_is_away_events_are_refused_and_assignments_wait(shop, monkeypatch):
    monkeypatch.setattr("betastream.web.clients.inputs.WRITE_S", 2)
    monkeypatch.setattr("betastream.web.clients.logbook.BUFFER_BYTES", 1_000)
    batch = {"outcomes": [{"unit": "away", "success": 1}]}
    link = Link([int(shop.brokers.rpartition(":")[2])])
    with in_thread(link.open()), shop.serve(link.brokers) as api:
        wait_for(lambda: api.post("/api/events", batch).ok)
        dropped = api.metric("http_dropped_events_total")
        link.silences += 1
        for _ in range(2):
            refused = api.post("/api/events", batch)
            check_reply(refused, status=503)
            assert refused.headers["Retry-After"]
        arms = {f"away-{n}": api.assign(f"away-{n}")["arm"] for n in range(20)}
        kept = int(api.metric("http_waiting_events"))
        assert 0 < kept == 20 - (api.metric("http_dropped_events_total") - dropped) < 20

        link.silences -= 1
        wait_for(lambda: api.metric("http_waiting_events") == 0)
        assert {each["unit"]: each["arm"] for each in shop.logged("away")} == dict([*arms.items()][:kept])
        wait_for(lambda: api.post("/api/events", batch).ok)
