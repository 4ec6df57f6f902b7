"""What /livez, /readyz and the watchdog make of the stages' progress, by a clock that the test moves."""

import asyncio

import aiohttp
import pytest

from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.runtime.processes import free_port
from betastream.web.options import HttpOptions
from betastream.web.server import serving
from betastream.worker.health import Health
from betastream.worker.pacing import Pacing

PACING = Pacing()


class Clock:
    now = 0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def health(clock):
    health = Health(PACING, clock)
    health.expect(["ingest", "the join"], {})
    return health


def test_one_stuck_stage_is_suspected_then_unready_then_dead_then_given_up(health, clock):
    seen = []
    for clock.now in range(1_000):
        health.progress("ingest")
        signs = health.suspects_kafka, health.not_ready(), health.not_live(), health.beyond_hope()
        seen.append("".join("x" if sign else "-" for sign in signs))
    assert list(dict.fromkeys(seen)) == ["----", "x---", "xx--", "xxx-", "xxxx"]
    assert health.not_live() == ["the join has made no progress for 999 s"]


def test_time_in_an_outage_fails_readiness_and_not_liveness(health, clock):
    health.note_kafka("no answer")
    clock.now = 86_400
    assert "waiting for Kafka: no answer" in health.not_ready()
    assert not (health.not_live() or health.beyond_hope() or health.stuck_since_outage)

    health.note_kafka(None)
    health.progress("the join")
    clock.now += PACING.stalled_s
    assert health.stuck_since_outage and not health.not_live()
    for stage in ("ingest", "the join"):
        health.progress(stage)
    assert not health.stuck_since_outage and not health.not_ready()
    clock.now += PACING.stalled_s + 1
    assert health.not_live() and not health.stuck_since_outage


def test_an_obstacle_fails_only_readiness_and_is_logged_once(health, caplog):
    for used in (90, 95):
        health.obstacle("memory", f"{used}% used", alarming=True)
    assert (health.not_ready(), health.not_live(), caplog.messages) == (["95% used"], [], ["90% used"])
    health.obstacle("memory", None)
    assert not health.not_ready()


def test_stages_that_are_replaced_are_no_longer_waited_for(health, clock):
    health.expect((), {"session": "starting again"})
    clock.now = 86_400
    assert (health.not_ready(), health.not_live()) == (["starting again"], [])


def test_livez_fails_with_the_stage_to_blame_and_passes_once_it_moves(health, clock):
    http = HttpOptions(port=free_port())

    async def livez():
        async with aiohttp.request("GET", f"http://{http.address}/livez") as reply:
            return reply.status, (await reply.text()).strip()

    async def stall_and_recover():
        async with serving(Cluster(f"127.0.0.1:{free_port()}"), Topics("t"), http, health):
            assert await livez() == (200, "ok")
            clock.now = 3_600
            health.progress("ingest")
            assert await livez() == (503, "the join has made no progress for 3600 s")
            health.progress("the join")
            assert await livez() == (200, "ok")

    asyncio.run(stall_and_recover())
