"""The history topic in memory, thinned further so that it fits."""

from bisect import bisect_right
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated

import msgspec

from betastream.model.history import SCHEMA
from betastream.model.versions import is_stale
from betastream.web.store import MOST_EXPERIMENTS

TOTAL_BYTES = 64 << 20
EXPERIMENT_BYTES = 1 << 20
MOST_POINTS = 800
FEWEST_POINTS = 2


class _Head(msgspec.Struct, gc=False):
    schema: int
    experiment: str
    time: Annotated[datetime, msgspec.Meta(tz=True)]
    version: int
    founded: int | None = None


_decode_head = msgspec.json.Decoder(_Head).decode


class Point(msgspec.Struct, gc=False):
    time: datetime
    version: int
    partition: int
    offset: int
    body: bytes
    founded: int | None = None


def read_point(partition: int, offset: int, value: bytes | None) -> tuple[str, Point] | None:
    """A record's experiment and point, or None if it is not in a format that we know."""
    try:
        head = _decode_head(value or b"")
    except ValueError:
        return None
    if head.schema != SCHEMA or value is None:
        return None
    return head.experiment, Point(head.time, head.version, partition, offset, value, head.founded)


@dataclass
class Series:
    points: list[Point] = field(default_factory=list)
    thinned: bool = False

    def around(self, time: datetime) -> tuple[Point | None, Point | None]:
        """The last point at or before `time`, and the one after it."""
        index = bisect_right(self.points, time, key=lambda point: point.time)
        before = self.points[index - 1] if index else None
        return before, self.points[index] if index < len(self.points) else None

    def thin(self, room: int) -> None:
        """Keep the first point, the newest quarter of `room`, and between them half of it, evenly spaced."""
        split = len(self.points) - max(1, room // 4)
        first, *older = self.points[:split]
        step = (self.points[split].time - first.time).total_seconds() / max(1, room // 2) or 1
        slots = {(point.time - first.time).total_seconds() // step: point for point in older}
        between = list(slots.values())[: room - FEWEST_POINTS]
        self.points = [first, *between, *self.points[split:]]
        self.thinned = True


class Timeline:
    def __init__(self, total_bytes: int = TOTAL_BYTES) -> None:
        self.series: dict[str, Series] = {}
        self._total_bytes = total_bytes
        self._crowd_at_last_sweep = 1

    def add(self, experiment: str, point: Point) -> None:
        series = self.series.get(experiment)
        if series is None:
            if len(self.series) >= MOST_EXPERIMENTS:
                del self.series[next(iter(self.series))]
            series = self.series[experiment] = Series()
        elif is_stale(point, series.points[-1]):
            return  # from a worker that was paused and replaced
        elif point.founded != series.points[-1].founded:
            # Points dated after a rebuild that followed them came from a fast clock, and would hide its own.
            series.points = [each for each in series.points if each.time <= point.time]
        else:
            # Workers' clocks differ, and the search by time needs order.
            point.time = max(point.time, series.points[-1].time)
        series.points.append(point)
        self._fit(series)
        # Each share shrinks as experiments come, also for those that have gone quiet.
        if len(self.series) >= 2 * self._crowd_at_last_sweep:
            self._crowd_at_last_sweep = len(self.series)
            for other in self.series.values():
                self._fit(other)

    def _fit(self, series: Series) -> None:
        share = min(EXPERIMENT_BYTES, self._total_bytes // len(self.series))
        room = max(FEWEST_POINTS, min(MOST_POINTS, share // len(series.points[-1].body)))
        if len(series.points) > room:
            series.thin(room)
