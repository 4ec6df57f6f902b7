"""What is left of forgotten units: their tallies, and the horizon that keeps them from counting twice."""

import msgspec


class FrozenExperiment(msgspec.Struct, frozen=True):
    horizon_ms: int
    """Every unit enrolled before this is forgotten."""
    archived: bool
    """It takes no more facts at all, until the definitions reopen it."""
    totals: bytes
    detail: bytes


class Frozen(msgspec.Struct, frozen=True):
    experiments: dict[str, FrozenExperiment] = {}
    names: list[str] = []
    """Those that the tallies refer to."""
