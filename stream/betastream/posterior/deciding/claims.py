"""What has been shown of an experiment's arms. It is remembered, so that noise does not take it back."""

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from betastream.definitions.model import Experiment, Metric
from betastream.posterior.maths.beta import Floats


class Claims(msgspec.Struct, frozen=True, omit_defaults=True):
    """Arms stand as their `name_id`."""

    basis: str = ""
    """A stamp of the definitions that all but `harmful` rest on."""
    winner: int | None = None
    field: list[int] = []
    """The arms that the winner was named among."""
    beaten: list[tuple[int, int]] = []
    """Each with the arm that beat it."""
    beats_control: list[int] = []
    control: int | None = None
    equivalent: bool = False
    harmful: list[tuple[int, str, int]] = []
    """Each with the stamp of the guardrail that it failed, and when the period began that showed it."""
    served: tuple[int, str] | None = None
    """The winner that was shipped, with a stamp of the definitions that keep it so."""

    def common_to(self, new: Claims) -> Claims:
        """Those of the new claims that were made before."""
        old = self if self.basis == new.basis else Claims()
        return msgspec.structs.replace(
            new,
            winner=new.winner if new.winner == old.winner else None,
            beaten=sorted(set(new.beaten) & set(old.beaten)),
            beats_control=sorted(set(new.beats_control) & set(old.beats_control)),
            equivalent=new.equivalent and old.equivalent,
            harmful=sorted(set(new.harmful) & set(self.harmful)),
            served=new.served if new.served == self.served else None,
        )


def basis_of(experiment: Experiment, name: str, metric: Metric, *more: object) -> str:
    rules = metric.window_ms, metric.missing, metric.wait, metric.better
    rests_on: tuple[object, ...] = name, *rules, experiment.error_rate, more
    ignored = [each for each in experiment.ignored if each.metric in (None, name)]
    # Only where they are set, so that claims which were stored before these settings existed still stand.
    if ignored or experiment.start_ms is not None or experiment.end_ms is not None:
        rests_on += experiment.start_ms, experiment.end_ms, sorted(map(msgspec.json.encode, ignored))
    return xxh3_64_hexdigest(msgspec.json.encode(rests_on))


def stands(reached: np.ndarray, evidence: Floats) -> np.ndarray:
    """Along the first axis: whether the bar was reached since the evidence last fell below 1 to 1."""
    return np.asarray((reached & np.logical_and.accumulate(evidence[::-1] >= -1e-9)[::-1]).any(axis=0))
