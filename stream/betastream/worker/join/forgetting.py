"""Makes an edit that would forget sooner wait, since forgetting cannot be undone. It is told the time."""

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from betastream.definitions.model import Definitions, Experiment

WAIT_MS = 3_600_000
_FOR_EVER = 1 << 62


class Spans(msgspec.Struct, frozen=True):
    """For how long after enrolment units are remembered, and after reading, unmatched outcomes."""

    experiments_ms: dict[str, int]
    """Only those that differ from the others."""
    others_ms: int
    hold_ms: int

    @classmethod
    def of(cls, definitions: Definitions) -> Spans:
        spans_ms = {name: _span_ms(each, definitions) for name, each in definitions.experiments.items()}
        return cls._new(spans_ms, _span_ms(definitions.other_experiments, definitions), definitions.hold_ms)

    @classmethod
    def _new(cls, spans_ms: dict[str, int], others_ms: int, hold_ms: int) -> Spans:
        return cls({name: span for name, span in spans_ms.items() if span != others_ms}, others_ms, hold_ms)

    def experiment_ms(self, name: str) -> int:
        return self.experiments_ms.get(name, self.others_ms)

    def at_least(self, other: Spans) -> Spans:
        names = self.experiments_ms.keys() | other.experiments_ms.keys()
        spans_ms = {name: max(self.experiment_ms(name), other.experiment_ms(name)) for name in names}
        return self._new(spans_ms, max(self.others_ms, other.others_ms), max(self.hold_ms, other.hold_ms))

    def sooner_than(self, other: Spans) -> list[str]:
        """What these would let go of sooner, in words."""
        names = sorted(self.experiments_ms.keys() | other.experiments_ms.keys())
        sooner = [
            f"units of {name!r}" for name in names if self.experiment_ms(name) < other.experiment_ms(name)
        ]
        sooner += ["units under [defaults]"] * (self.others_ms < other.others_ms)
        return sooner + ["unmatched outcomes"] * (self.hold_ms < other.hold_ms)


class Retention(msgspec.Struct, tag=True, frozen=True):
    """The spans in force. It is stored, so that neither a restart nor a new worker gets round the wait."""

    spans: Spans
    waiting: str = ""
    """The stamp of shorter ones, which every shard has had since `since_ms`."""
    since_ms: int = 0

    def reviewed(self, wanted: Spans, now_ms: int) -> Retention:
        longest = self.spans if self.spans == wanted else self.spans.at_least(wanted)
        if longest == wanted:
            return Retention(wanted)
        stamp = xxh3_64_hexdigest(msgspec.json.encode(wanted, order="sorted"))
        if stamp != self.waiting:
            return Retention(longest, stamp, now_ms)
        return Retention(wanted) if now_ms - self.since_ms >= WAIT_MS else self


def restrained(definitions: Definitions, in_force: Spans) -> Definitions:
    """What shards go by. An experiment that would forget sooner forgets nothing.

    To go on at the old span would still freeze counts under the edit's other mistakes.
    """

    def checked(experiment: Experiment, least_ms: int) -> Experiment:
        is_sooner = _span_ms(experiment, definitions) < least_ms
        return replace(experiment, forget_after_ms=None) if is_sooner else experiment

    experiments = {
        name: checked(definitions.experiment(name), in_force.experiment_ms(name))
        for name in (*definitions.experiments, *in_force.experiments_ms)
    }
    return replace(
        definitions,
        experiments=experiments,
        other_experiments=checked(definitions.other_experiments, in_force.others_ms),
        hold_ms=max(definitions.hold_ms, in_force.hold_ms),
    )


def _span_ms(experiment: Experiment, definitions: Definitions) -> int:
    if experiment.forget_after_ms is None:
        return _FOR_EVER
    window_ms = max(metric.window_ms for metric in experiment.all_metrics)
    return min(definitions.grace_ms + window_ms + experiment.forget_after_ms, _FOR_EVER)
