"""The `unmatched` check, in worlds that are chosen to hide a fault from it or to frighten it."""

import random
from types import SimpleNamespace

import numpy as np
import orjson
import pytest

from betastream.decode.decoder import Decoder
from betastream.decode.names import Names
from betastream.definitions.reader import parse_definitions
from betastream.join.cells.reporter import Reporter
from betastream.join.census import Sample, take_census
from betastream.join.retention.sweep import Sweep
from betastream.join.shard import Room, Shard
from betastream.model import census
from betastream.model.routing import route
from betastream.posterior.ledger import Ledger

HOUR_MS, START_MS = 3_600_000, 1_800_000_000_000
HOURS = 24


class Site:
    """Shards that are sampled as a worker samples them."""

    def __init__(self, settings="", room=None, shards=2):
        self.definitions = parse_definitions(f'[defaults]\nmissing = "failure"\nwindow = "6h"\n{settings}')
        self.decoder = Decoder(self.definitions, Names(self.definitions), "assignments", "outcomes")
        self.shards = [Shard(self.definitions, room=room) for _ in range(shards)]
        self.rng, self.now_ms, self.ids, self.later = random.Random(1), START_MS, 0, []
        self.rejected = []

    def hour(self, units=200, rate=0.6, others=0, named=True, spoil=None, late_h=0, delay_h=0.2, name="e"):
        """`others` are outcomes of people who never enrol, and `spoil` changes half of all outcomes."""
        for number in range(units + others):
            self.ids += 1
            unit, at_ms = f"u{self.ids}", self.now_ms + self.rng.randrange(HOUR_MS)
            if number < units:
                event = {"experiment": name, "unit": unit, "arm": "ab"[number % 2], "timestamp": at_ms}
                batch_ms = late_h * HOUR_MS or 1
                self.later.append((at_ms + -at_ms % batch_ms, "assignments", event))
                at_ms += int(self.rng.expovariate(1 / delay_h) * HOUR_MS)
            if number >= units or self.rng.random() < rate:
                event = {
                    "unit": unit,
                    "success": True,
                    "timestamp": at_ms,
                    "experiment": name if named else None,
                }
                self.later.append((at_ms, "outcomes", spoil(event) if spoil and number % 2 else event))
        return self

    def passes(self, reads=("assignments", "outcomes")):
        """An hour goes by, and what has come is read. The clock moves only if both topics are."""
        self.now_ms += HOUR_MS
        for topic in reads:
            self.read(
                topic, [event for at_ms, to, event in self.later if to == topic and at_ms < self.now_ms]
            )
        self.later = [each for each in self.later if each[0] >= self.now_ms or each[1] not in reads]
        for shard in self.shards if len(reads) == 2 else ():
            shard.advance(self.now_ms)
        return self

    def read(self, topic, events):
        values = (event if isinstance(event, bytes) else orjson.dumps(event) for event in events)
        records = [SimpleNamespace(key=None, value=value, headers=[], timestamp=0) for value in values]
        decoded = self.decoder.decode(topic, records, self.now_ms - 1_000)
        self.rejected += [cells for _, cells in decoded.lost]
        while decoded.blocks:
            for shard, part in route(decoded.blocks.pop(), len(self.shards)):
                self.shards[shard].add(part, decoded.blocks)

    def check(self, name="e"):
        ledger = Ledger(self.definitions, len(self.shards))
        for number, shard in enumerate(self.shards):
            rejected = census.merged(census.joined(self.rejected * (number == 0)), self.now_ms // 1000)
            cells = census.joined([take_census(shard, Sample(rows=1_024, pages=20)), rejected])
            reporter = Reporter(shard, number, 1)
            reporter.enclose(census.Census(shard.clock_ms // 1000, cells.tobytes()))
            ledger.take(*reporter.report(1, self.definitions.stamp()))
        return ledger.body(name, None)["checks"]["unmatched"]


def shouted(event):
    return event | {"unit": event["unit"].upper()}


SHOP = {"named": False, "others": 300}
FAULTS = {
    "named ids change": ({}, shouted, "named"),
    "a shop's ids change": (SHOP, shouted, "fallen"),
    "orders lose their id": (SHOP, lambda event: event | {"unit": "undefined"}, "rejected"),
    "times are spoilt": ({}, lambda event: event | {"timestamp": "noon"}, "rejected"),
    "records are cut short": ({}, lambda event: orjson.dumps(event)[:-2], "rejected"),
}


@pytest.mark.parametrize("room", [None, Room(0)], ids=["in memory", "on disk"])
@pytest.mark.parametrize(("traffic", "spoil", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_in_half_the_outcomes_is_found_and_dated(traffic, spoil, cause, room):
    site = Site(room=room, shards=4)
    for _ in range(12):
        site.hour(**traffic).passes()
    assert site.check()["state"] == "ok"
    began = np.datetime64(site.now_ms, "ms")
    for _ in range(8):
        site.hour(**traffic, spoil=spoil).passes()
    check = site.check()
    assert (check["state"], check["evidence"]["cause"]) == ("warning", cause)
    assert abs(np.datetime64(check["evidence"]["since"][:-1]) - began) < np.timedelta64(3, "h")
    if cause != "fallen":
        assert check["evidence"]["count"] / check["evidence"]["outcomes"] == pytest.approx(0.5, abs=0.12)


def bot(site, hour):
    times_ms = range(site.now_ms, site.now_ms + 2_000) if hour == 15 else ()
    site.read(
        "outcomes", [{"experiment": "e", "unit": "bot", "success": True, "timestamp": t} for t in times_ms]
    )
    site.hour()


CALM = {
    "a few never match": ("", lambda site, _: site.hour(others=2)),
    "a few are rejected": ("", lambda site, _: site.hour().read("outcomes", [b"{", {"experiment": "e"}])),
    "a bot that never enrolled": ("", bot),
    "assignments come in batches": ("", lambda site, _: site.hour(late_h=4)),
    "a shop's assignments do": ("", lambda site, _: site.hour(**SHOP, late_h=4)),
    "another market opens": ("", lambda site, hour: site.hour(named=False, others=50 + 900 * (hour > 12))),
    "enrolment ends": ("", lambda site, hour: site.hour(200 * (hour < 12), **SHOP)),
    "night falls": ("", lambda site, h: site.hour(200 >> h // 8, named=False, others=400 >> h // 8)),
    "idle visitors flood in": ("", lambda site, hour: site.hour(**SHOP).hour(600 * (hour > 12), rate=0)),
    "mail goes out twice": ("", lambda site, h: site.hour(2_000 * (h in (0, 20)), **SHOP, delay_h=3)),
    "a larger experiment ends": (
        "",
        lambda site, h: site.hour(**SHOP).hour(500 * (h < 12), named=False, name="f"),
    ),
    "another experiment breaks": (
        "",
        lambda site, _: site.hour().hour(name="f", spoil=lambda e: e | {"unit": None}),
    ),
    "most take no part": ('traffic = 0.5\ncontrol = "a"', lambda site, _: site.hour(others=80)),
    "a bad hour is taken back": (
        'ignore = [{ from = 2027-01-15T18:00:00Z, to = 2027-01-15T19:00:00Z, kind = "outcome" }]',
        lambda site, hour: site.hour(others=2_000 * (hour == 10)),
    ),
    "old ones are let go": ('hold = "8h"', lambda site, _: site.hour(**SHOP)),
    "units are forgotten": ('forget_after = "1h"', lambda site, _: site.hour(others=2)),
}


@pytest.mark.parametrize(("settings", "traffic"), CALM.values(), ids=CALM)
def test_no_alarm(settings, traffic):
    site, states = Site(settings), []
    for hour in range(HOURS):
        traffic(site, hour)
        site.passes()
        if settings and hour % 6 == 5:
            site.shards = [Sweep(shard).carry_out() for shard in site.shards]
        states.append(site.check()["state"])
    assert "warning" not in states
    assert states[-1] == "ok"


@pytest.mark.parametrize("named", [True, False])
def test_outcomes_that_match_through_a_link_are_not_lost(named):
    """The shop moves to accounts' ids, and sends the links."""
    site = Site()
    for hour in range(HOURS):
        site.hour(others=300 * (not named), named=named, spoil=shouted if hour >= 8 else None)
        links = [{"unit": f"u{n}", "same_as": f"U{n}"} for n in range(site.ids - 500, site.ids + 1)]
        site.read("outcomes", links)
        assert site.passes().check()["state"] == "ok"


def test_outcomes_are_not_judged_while_their_assignments_are_in_a_backlog():
    site = Site().hour().passes().hour().passes()
    for _ in range(5):
        site.hour().read("outcomes", [b"{"] * 3)
        assert site.passes(reads=["outcomes"]).check()["state"] == "ok"
    assert site.passes().check()["state"] != "warning"


def test_a_shop_whose_ids_never_matched_is_told_once_windows_have_closed():
    site, states = Site(), []
    for _ in range(12):
        states.append(site.hour(rate=0, **SHOP).passes().check()["state"])
    assert states[:6] == ["too_little_data"] * 6
    assert site.check()["evidence"]["cause"] == "none"
