"""Per-arm figures in Prometheus's format, for operators who ask for them."""

import asyncio
import heapq
from collections.abc import Iterable
from operator import attrgetter

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from betastream.model.digest import primary_arms
from betastream.web.store import LatestSnapshots

MOST_ARMS = 2_000

_FIGURES = {
    "weight": "The arm's share of new traffic.",
    "assigned": "Units enrolled in the arm.",
    "alpha": "Alpha of the arm's posterior on the primary metric.",
    "beta": "Beta of the arm's posterior on the primary metric.",
    "p_best": "The chance that the arm is the best on the primary metric.",
}


class _Families(Collector):
    def __init__(self) -> None:
        self.by_figure = {
            figure: GaugeMetricFamily(f"betastream_arm_{figure}", meaning, labels=["experiment", "arm"])
            for figure, meaning in _FIGURES.items()
        }

    def collect(self) -> Iterable[Metric]:
        return self.by_figure.values()


async def arm_metrics(store: LatestSnapshots) -> bytes:
    """Names come from events, so only the busiest experiments are given, up to `MOST_ARMS` arms in all."""
    families, room = _Families(), MOST_ARMS
    for stored in heapq.nlargest(MOST_ARMS, store.snapshots.values(), key=attrgetter("assigned")):
        snapshot = stored.decoded()
        room -= len(snapshot["arms"])
        if room < 0:
            break
        for arm in snapshot["arms"] + primary_arms(snapshot):
            for figure in arm.keys() & _FIGURES.keys():
                families.by_figure[figure].add_metric([stored.experiment, arm["arm"]], arm[figure])
        await asyncio.sleep(0)
    return generate_latest(families)
