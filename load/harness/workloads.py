"""Seeded workloads: who is in which arm, what each unit reports, and the counts that must come out.

The counts follow from how the workload was drawn. Nothing here calls the product.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

PARTITIONS = 4
SETTLING_WINDOW_S = 5
# Segment's records that match no source, for each that does.
NOISE_PER_EVENT = 4

# (experiment, metric, arm, field). The metric is "" for `assigned`.
Counts = Counter[tuple[str, str, str, str]]


@dataclass(frozen=True)
class Shape:
    units: int
    """The full size."""
    experiments: int = 20
    hot: int = 0
    """This many experiments take half of the units."""
    arms: int = 3
    memberships: int = 1
    exposures: int = 1
    metrics: tuple[str, ...] = ("default",)
    conversions: bool = False
    """Only successes are sent, and they name no experiment."""
    spelling: Literal["plain", "untidy", "segment", "timeless", "integers"] = "plain"
    encoding: Literal["avro", "protobuf"] | None = None
    """In place of JSON."""
    linked: bool = False
    """Every second unit has a second id, and sends its outcomes under that."""
    batch_bytes: int = 256 << 10
    live_rate: int | None = None
    """Events a second, for a workload that is fed while the worker runs and whose windows close."""


SHAPES = {
    "standard": Shape(3_000_000),
    "web": Shape(
        200_000, memberships=4, exposures=5, metrics=("click", "purchase", "signup"), conversions=True
    ),
    "wide": Shape(3_000_000, experiments=10_000, hot=5),
    "many-arms": Shape(3_000_000, arms=200),
    "fat": Shape(300_000, metrics=("Order Completed",), conversions=True, spelling="segment"),
    "untidy": Shape(3_000_000, spelling="untidy"),
    "linked": Shape(3_000_000, linked=True),
    "timeless": Shape(3_000_000, spelling="timeless"),
    "integers": Shape(3_000_000, spelling="integers"),
    "avro": Shape(3_000_000, encoding="avro"),
    "protobuf": Shape(3_000_000, encoding="protobuf"),
    "trickle": Shape(500_000, batch_bytes=1),
    "settling": Shape(2_000_000, live_rate=150_000),
}


def experiment_name(number: int) -> str:
    return f"experiment-{number:04d}"


def arm_name(number: int) -> str:
    return f"arm-{number:03d}"


@dataclass(frozen=True)
class Workload:
    """Each array has a row for each unit. Unit `i` sends all its records to partition `i % PARTITIONS`."""

    shape: Shape
    ids: NDArray[np.uint64]
    experiment: NDArray[np.int64]
    """A column for each membership, as in `arm`."""
    arm: NDArray[np.int64]
    copies: NDArray[np.int64]
    """How many times each of the unit's assignments is sent."""
    reported: NDArray[np.bool_]
    """A column for each metric, as in `success`."""
    success: NDArray[np.bool_]
    malformed: NDArray[np.bool_]
    """The unit also sends a broken outcome."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: slice) -> Workload:
        arrays = {name: value[rows] for name, value in vars(self).items() if name != "shape"}
        return replace(self, **arrays)

    @property
    def linked(self) -> NDArray[np.bool_]:
        return np.asarray((self.ids[:, 1] & 1 == 1) & self.shape.linked)

    @property
    def assignments(self) -> int:
        return int(self.copies.sum()) * self.shape.memberships

    @property
    def outcomes(self) -> int:
        return int(self.reported.sum() + self.malformed.sum())

    @property
    def events(self) -> int:
        """All records, those that are malformed or match no source included."""
        noise = NOISE_PER_EVENT if self.shape.spelling == "segment" else 0
        return (self.assignments + self.outcomes + int(self.linked.sum())) * (1 + noise)

    def definitions(self, segment_topic: str) -> str:
        lines = ["[defaults]"]
        if self.shape.conversions or self.shape.live_rate:
            lines.append('missing = "failure"')
        if self.shape.live_rate:
            lines.append(f'window = "{SETTLING_WINDOW_S}s"')
        if self.shape.spelling == "segment":
            lines += ["[[sources]]", 'preset = "segment"', 'unit = "userId"', f'topic = "{segment_topic}"']
        return "\n".join(lines) + "\n"

    def expected(self) -> Counts:
        """The counts above zero, once everything is read and any live windows have closed."""
        counts: Counts = Counter()
        cells = self.experiment * self.shape.arms + self.arm

        def add(metric: str, field: str, units: NDArray[np.bool_] | slice) -> None:
            for cell, count in enumerate(np.bincount(cells[units].ravel()).tolist()):
                if count:
                    experiment, arm = divmod(cell, self.shape.arms)
                    counts[experiment_name(experiment), metric, arm_name(arm), field] = count

        add("", "assigned", slice(None))
        for column, metric in enumerate(self.shape.metrics):
            reported = self.reported[:, column]
            succeeded = reported & self.success[:, column]
            if self.shape.conversions:
                add(metric, "pending_successes", succeeded)
            else:
                add(metric, "successes", succeeded)
                add(metric, "failures", ~succeeded if self.shape.live_rate else reported & ~succeeded)
        return counts


def draw(shape: Shape, units: int, seed: int) -> Workload:
    random = np.random.default_rng(seed)
    first = random.integers(shape.experiments, size=(units, 1))
    if shape.hot:
        first = np.where(random.random((units, 1)) < 0.5, first % shape.hot, first)
    arm = random.integers(shape.arms, size=(units, shape.memberships))
    success = random.random((units, len(shape.metrics))) < 0.2 + 0.1 * arm[:, :1] / shape.arms
    repeated = random.random(units) < 0.05
    return Workload(
        shape,
        ids=random.integers(1 << 64, size=(units, 2), dtype=np.uint64),
        experiment=(first + np.arange(shape.memberships)) % shape.experiments,
        arm=arm,
        copies=np.full(units, shape.exposures) if shape.exposures > 1 else 1 + repeated.astype(np.int64),
        reported=success if shape.conversions else random.random(success.shape) < 0.9,
        success=success,
        # A unit sends about two events, so this is 1% of the records.
        malformed=random.random(units) < (0.02 if shape.spelling == "untidy" else 0),
    )
