"""The arm that everyone gets: the one that `serve` names, or a winner that has been shipped."""

from typing import Any, NamedTuple

from betastream.definitions.model import Experiment
from betastream.model.tallies import name_id
from betastream.posterior.deciding.claims import Claims, basis_of


class Serving(NamedTuple):
    arm: str
    message: str


def shipped(experiment: Experiment, primary: str | None, old: Claims, new: Claims) -> tuple[int, str] | None:
    """`Claims.served`. It outlasts the verdict: users who have been given the winner are not moved back."""
    if primary is None or not (experiment.allocation.serve_winner or experiment.archived):
        return None
    basis = basis_of(experiment, primary, experiment.metric(primary), new.basis, experiment.arms)
    if old.served and old.served[1] == basis:
        return old.served
    return None if new.winner is None else (new.winner, basis)


def by_order(experiment: Experiment) -> Serving | None:
    arm = experiment.allocation.serve
    return (
        None if arm is None else Serving(arm, f"Everyone gets {arm}, as `serve` says, and nobody new enrols.")
    )


def imposed(body: dict[str, Any], everyone: Serving) -> dict[str, Any]:
    """A snapshot's body with this arm served, and all its figures as they were."""
    return body | {
        "arms": [row | {"weight": float(row["arm"] == everyone.arm)} for row in body["arms"]],
        "allocation": body["allocation"]
        | {"basis": "served", "message": everyone.message, "serve": everyone.arm},
    }


def serving(experiment: Experiment, arms: list[str], statuses: list[str], claims: Claims) -> Serving | None:
    if ordered := by_order(experiment):
        return ordered
    if claims.served is None or claims.served[0] not in (ids := list(map(name_id, arms))):
        return None
    winner = ids.index(claims.served[0])
    if statuses[winner] == "harmful" and (control := experiment.control) is not None:
        return Serving(control, f"Everyone gets {control}, since the winner, {arms[winner]}, turned harmful.")
    return Serving(arms[winner], f"Everyone gets {arms[winner]}, since it won, and nobody new enrols.")
