"""Definitions once they are read: every setting resolved, every duration in milliseconds."""

from typing import Literal

import msgspec
from xxhash import xxh3_64_hexdigest

from betastream.definitions.mapping import Source
from betastream.events.facts import DEFAULT_METRIC

DAY_MS = 86_400_000


class Metric(msgspec.Struct, frozen=True):
    prior: tuple[float, float] = (1, 1)
    priors: dict[str, tuple[float, float]] = {}
    window_ms: int = DAY_MS
    missing: Literal["exclude", "failure"] = "exclude"
    wait: bool = False
    count_by: Literal["received", "assigned"] = "received"
    better: Literal["higher", "lower"] = "higher"

    def prior_of(self, arm: str) -> tuple[float, float]:
        return self.priors.get(arm, self.prior)


class Allocation(msgspec.Struct, frozen=True):
    policy: Literal["thompson", "top-two", "fixed"] = "thompson"
    floor: float | None = None
    """None leaves it to the number of arms."""
    cap: float = 1.0
    control_share: float | None = None
    burn_in: int = 0
    tempering: float = 1.0
    weights: dict[str, float] = {}
    """Shares under the fixed policy. Empty means equal."""


class Experiment(msgspec.Struct, frozen=True):
    arms: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    control: str | None = None
    primary: str | None = None
    metrics: dict[str, Metric] = {}
    """The declared ones."""
    other_metrics: Metric = Metric()
    allocation: Allocation = Allocation()
    forget_after_ms: int | None = None
    archived: bool = False

    def metric(self, name: str) -> Metric:
        return self.metrics.get(name, self.other_metrics)

    @property
    def all_metrics(self) -> tuple[Metric, ...]:
        return self.other_metrics, *self.metrics.values()

    def primary_among(self, metrics: list[str]) -> str | None:
        """The metric that drives the allocation, given those that the experiment has."""
        if self.primary is not None:
            return self.primary
        if len(self.metrics) == 1:
            return next(iter(self.metrics))
        if DEFAULT_METRIC in metrics:
            return DEFAULT_METRIC
        return metrics[0] if len(metrics) == 1 else None


class Definitions(msgspec.Struct, frozen=True):
    experiments: dict[str, Experiment] = {}
    """The declared ones."""
    other_experiments: Experiment = Experiment()
    sources: tuple[Source, ...] = ()
    hold_ms: int = 7 * DAY_MS
    grace_ms: int = 5_000

    def experiment(self, name: str) -> Experiment:
        return self.experiments.get(name, self.other_experiments)

    @property
    def all_experiments(self) -> tuple[Experiment, ...]:
        return self.other_experiments, *self.experiments.values()

    def stamp(self) -> str:
        """Equal for two files that count and decide alike, however they are laid out."""
        counted = msgspec.structs.replace(self, sources=())
        return xxh3_64_hexdigest(msgspec.json.encode(counted, order="sorted"))
