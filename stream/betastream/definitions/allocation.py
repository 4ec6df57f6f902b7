"""Reads an experiment's allocation settings, and refuses those that cannot all hold."""

import math
from typing import Annotated

import msgspec

from betastream.definitions.model import Allocation
from betastream.definitions.settings import Name, Table

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_ROUNDING = 1e-9


def read_allocation(table: Table, outer: Allocation) -> Allocation:
    share = "a share from 0 to 1"
    weights, is_open = _weights(table), outer.fixed_unless_logged and "policy" not in table.values
    serve = table.take("serve", Name, outer.serve, "the name of an arm")
    return Allocation(
        policy=table.choice(
            "policy", ("thompson", "top-two", "fixed"), "fixed" if weights and is_open else outer.policy
        ),
        floor=table.take("floor", Share, outer.floor, share),
        cap=table.take("cap", Share, outer.cap, share),
        control_share=table.take("control_share", Share, outer.control_share, share),
        burn_in=table.take("burn_in", Annotated[int, msgspec.Meta(ge=0)], outer.burn_in, "a count of units"),
        tempering=table.take("tempering", Share, outer.tempering, "a number from 0 to 1"),
        weights=weights,
        drop_beaten=table.take("drop_beaten", bool, outer.drop_beaten, "true or false"),
        serve=None if serve is None else str(serve),
        serve_winner=table.take("serve_winner", bool, outer.serve_winner, "true or false"),
        traffic=table.take("traffic", Share, outer.traffic, share),
        fixed_unless_logged=is_open and not weights,
    )


def check_allocation(
    table: Table, allocation: Allocation, arms: tuple[str, ...], control: str | None
) -> None:
    floor, cap, control_share = allocation.floor or 0.0, allocation.cap, allocation.control_share
    if cap == 0:
        raise table.error("cap", "must be above 0, or no arm could get traffic")
    if floor > cap:
        raise table.error("floor", f"{floor:g} is above the cap of {cap:g}")
    if control_share is not None:
        _check_control(table, "control_share", control, arms)
        _check_within(table, "control_share", control_share, allocation)
    if allocation.traffic < 1:
        _check_control(table, "traffic", control, arms)
    if arms and allocation.serve not in (None, *arms):
        raise table.error("serve", f"{allocation.serve!r} is not one of the arms: {', '.join(arms)}")
    if allocation.weights:
        _check_weights(table, allocation, arms)

    # With no arms declared there may be any number, but an experiment has at least two.
    free = (len(arms) or 2) - (control_share is not None)
    room = 1 - (control_share or 0)
    among = f"{free} arm{'s' * (free != 1)}{' beside the control' * (control_share is not None)}"
    if free * floor > room + _ROUNDING:
        raise table.error("floor", f"{floor:g} for each of {among} is more than the {room:g} there is")
    if arms and free * cap < room - _ROUNDING:
        key = "cap" if free else "control_share"
        raise table.error(key, f"{among} at a cap of {cap:g} cannot take {room:g} of the traffic")


def _check_control(table: Table, key: str, control: str | None, arms: tuple[str, ...]) -> None:
    if control is None:
        raise table.error(key, "needs `control` to name an arm")
    if arms and control not in arms:
        raise table.error(key, f"the control {control!r} is not one of the arms")


def _weights(table: Table) -> dict[str, float]:
    """Thirds may be written 0.33: shares that are nearly whole are scaled to be so."""
    weights = table.take("weights", dict[str, Share], {}, "a table of arms' shares, each from 0 to 1")
    total = math.fsum(weights.values())
    if weights and abs(total - 1) > 0.01 + _ROUNDING:
        raise table.error("weights", f"must sum to 1, but sum to {total:g}")
    return {arm: share / total for arm, share in weights.items()}


def _check_weights(table: Table, allocation: Allocation, arms: tuple[str, ...]) -> None:
    if allocation.policy != "fixed":
        raise table.error("weights", 'needs `policy = "fixed"`')
    if allocation.control_share is not None:
        raise table.error("weights", "cannot stand with `control_share`: give the control its weight here")
    if set(allocation.weights) != set(arms):
        raise table.error("weights", f"must name exactly the declared `arms`: {', '.join(arms) or 'none is'}")
    for share in allocation.weights.values():
        _check_within(table, "weights", share, allocation)


def _check_within(table: Table, key: str, share: float, allocation: Allocation) -> None:
    if allocation.floor is not None and share < allocation.floor - _ROUNDING:
        raise table.error(key, f"{share:g} is below the floor of {allocation.floor:g}")
    if share > allocation.cap + _ROUNDING:
        raise table.error(key, f"{share:g} is above the cap of {allocation.cap:g}")
