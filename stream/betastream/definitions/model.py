"""Definitions once they are read: every setting resolved, every duration in milliseconds."""

from typing import Literal

import msgspec
from xxhash import xxh3_64_hexdigest

from betastream.definitions.mapping import Source
from betastream.definitions.webhooks import Webhook
from betastream.model.facts import DEFAULT_METRIC

DAY_MS = 86_400_000


class Metric(msgspec.Struct, frozen=True):
    prior: tuple[float, float] = (1, 1)
    priors: dict[str, tuple[float, float]] = {}
    window_ms: int = DAY_MS
    missing: Literal["exclude", "failure"] = "exclude"
    wait: bool = False
    count_by: Literal["received", "assigned"] = "received"
    better: Literal["higher", "lower"] = "higher"
    guardrail: bool = False
    stated: frozenset[str] = frozenset()
    """Which of "prior", "window" and "missing" the user wrote, at any level."""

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
    drop_beaten: bool = False
    serve: str | None = None
    serve_winner: bool = False
    traffic: float = 1.0
    fixed_unless_logged: bool = False
    """Another tool splits the traffic, and the user wrote no `policy`."""


class Ignored(msgspec.Struct, frozen=True):
    """A stretch of time that is taken back. It includes `from_ms`, and not `to_ms`."""

    from_ms: int
    to_ms: int
    kind: Literal["assignment", "outcome"] | None = None
    """None is both."""
    metric: str | None = None
    """None is all."""


class Experiment(msgspec.Struct, frozen=True):
    arms: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    control: str | None = None
    primary: str | None = None
    metrics: dict[str, Metric] = {}
    """The declared ones."""
    implied: dict[str, Metric] = {}
    """Undeclared ones whose rules a source changes."""
    other_metrics: Metric = Metric()
    allocation: Allocation = Allocation()
    forget_after_ms: int | None = None
    archived: bool = False
    error_rate: float = 0.05
    planned_units: int | None = None
    margin: float | None = None
    start_ms: int | None = None
    end_ms: int | None = None
    ignored: tuple[Ignored, ...] = ()

    def metric(self, name: str) -> Metric:
        return self.metrics.get(name) or self.implied.get(name, self.other_metrics)

    @property
    def steering(self) -> tuple[str | None, float]:
        return self.allocation.serve, self.allocation.traffic

    def unsteered(self) -> Experiment:
        """Without `serve` and `traffic`."""
        if self.steering == (None, 1):
            return self
        allocation = msgspec.structs.replace(self.allocation, serve=None, traffic=1.0)
        return msgspec.structs.replace(self, allocation=allocation)

    @property
    def all_metrics(self) -> tuple[Metric, ...]:
        return self.other_metrics, *self.metrics.values(), *self.implied.values()

    @property
    def sure_primary(self) -> str | None:
        """The only metric that can be primary, where the definitions alone tell."""
        declared = [name for name, metric in self.metrics.items() if not metric.guardrail]
        return self.primary or (
            None if not declared else declared[0] if len(declared) == 1 else DEFAULT_METRIC
        )

    def primary_among(self, metrics: list[str]) -> str | None:
        """The metric that drives the allocation, given those that the experiment has."""
        if (sure := self.sure_primary) is not None:
            return sure if sure in self.metrics or sure in metrics or self.primary else None
        candidates = [name for name in metrics if not self.metric(name).guardrail] or metrics
        if DEFAULT_METRIC in candidates:
            return DEFAULT_METRIC
        return candidates[0] if len(candidates) == 1 else None


class Definitions(msgspec.Struct, frozen=True):
    experiments: dict[str, Experiment] = {}
    """The declared ones."""
    other_experiments: Experiment = Experiment()
    sources: tuple[Source, ...] = ()
    hold_ms: int = 7 * DAY_MS
    grace_ms: int = 5_000
    webhooks: tuple[Webhook, ...] = ()

    def experiment(self, name: str) -> Experiment:
        return self.experiments.get(name, self.other_experiments)

    @property
    def all_experiments(self) -> tuple[Experiment, ...]:
        return self.other_experiments, *self.experiments.values()

    @property
    def starts_ms(self) -> dict[str, int]:
        return {name: each.start_ms for name, each in self.experiments.items() if each.start_ms is not None}

    def stamp(self) -> str:
        """Equal for two files that count and decide alike, however they are laid out.

        `serve` and `traffic` are left out, so that the kill switch waits for no other worker.
        """
        counted = msgspec.structs.replace(
            self,
            experiments={name: each.unsteered() for name, each in self.experiments.items()},
            other_experiments=self.other_experiments.unsteered(),
            sources=(),
            webhooks=(),
        )
        return xxh3_64_hexdigest(msgspec.json.encode(counted, order="sorted"))
