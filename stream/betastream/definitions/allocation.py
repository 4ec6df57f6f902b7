"""Reads an experiment's allocation settings, and refuses those that cannot all hold."""

from typing import Annotated

import msgspec

from betastream.definitions.model import Allocation
from betastream.definitions.settings import Table

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


def read_allocation(table: Table, outer: Allocation) -> Allocation:
    share = "a share from 0 to 1"
    return Allocation(
        policy=table.choice("policy", ("thompson", "top-two", "fixed"), outer.policy),
        floor=table.take("floor", Share, outer.floor, share),
        cap=table.take("cap", Share, outer.cap, share),
        control_share=table.take("control_share", Share, outer.control_share, share),
        burn_in=table.take("burn_in", Annotated[int, msgspec.Meta(ge=0)], outer.burn_in, "a count of units"),
        tempering=table.take("tempering", Share, outer.tempering, "a number from 0 to 1"),
        weights=table.take("weights", dict[str, Share], outer.weights, "a table of arms' shares"),
    )


def check_allocation(
    table: Table, allocation: Allocation, arms: tuple[str, ...], control: str | None
) -> None:
    if allocation.control_share is not None and control is None:
        raise table.error("control_share", "needs `control` to name an arm")
