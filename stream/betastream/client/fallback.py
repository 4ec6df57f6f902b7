"""The caller's own arms and weights for an experiment, and how far a snapshot may move them."""

import re
from collections.abc import Mapping
from math import fsum, isclose
from typing import Any, Literal

import msgspec

from betastream.client.draw import shares_of
from betastream.client.names import arm_text


class ArmWeight(msgspec.Struct):
    arm: str
    weight: float
    status: str = "competing"


class Allocation(msgspec.Struct, frozen=True):
    declared: bool = True
    basis: str = "equal"
    serve: str | None = None
    traffic: float = 1.0
    control: str | None = None


class Snapshot(msgspec.Struct):
    """The part that we read. The decoder passes over the rest without building it."""

    experiment: str
    version: int
    arms: list[ArmWeight]
    allocation: Allocation = Allocation()
    founded: int | None = None
    schema: Literal[1] = 1

    @property
    def barred(self) -> set[str]:
        """The arms that even a returning unit must leave."""
        return {row.arm for row in self.arms if row.status in ("harmful", "retired")}


def snapshot_of(fields: Mapping[str, Any]) -> Snapshot:
    """From a snapshot, or from a reply of /api/allocation, which has `allocation`'s fields at its top."""
    return msgspec.convert({"allocation": fields, **fields}, Snapshot)


class Fallback:
    def __init__(self, weights: Mapping[Any, float]) -> None:
        self._arms = {arm_text(arm): arm for arm in weights}
        if len(self._arms) < len(weights):
            raise ValueError("two of its arms have one name")
        self._numbered = all(type(arm) is int for arm in weights)
        self.shares = shares_of({name: weights[arm] for name, arm in self._arms.items()})

    def typed(self, name: str) -> Any:
        """The arm as the caller writes it."""
        if name in self._arms:
            return self._arms[name]
        return int(name) if self._numbered and re.fullmatch("0|-?[1-9][0-9]*", name) else name

    def steered_by(self, snapshot: Snapshot) -> dict[str, float]:
        """Weights for our own arms alone, in an experiment that declares none. All may be 0.

        Its snapshot holds whichever arms anyone has logged, so it may lack ours and hold others.
        """
        rows = {row.arm: row for row in snapshot.arms}
        barred = snapshot.barred
        weights = {arm: 0.0 if arm in barred else share for arm, share in self.shares.items()}
        rivals = {arm: row.weight for arm, row in rows.items() if arm not in barred and row.status != "stray"}
        ours = {arm: weight for arm, weight in rivals.items() if arm in weights}
        if not any(ours.values()) or not _have_adapted(snapshot.allocation.basis, list(rivals.values())):
            return weights
        # An arm that is absent or a stray keeps its share, or it could never grow.
        room = max(0.0, 1 - fsum(share for arm, share in weights.items() if arm not in ours))
        return weights | {arm: share * room for arm, share in shares_of(ours).items()}


def _have_adapted(basis: str, weights: list[float]) -> bool:
    """Weights that are held may be the equal ones that came before any had adapted."""
    return basis in ("settled", "live") or (basis == "held" and not isclose(min(weights), max(weights)))
