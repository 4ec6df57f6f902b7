"""What is left of forgotten units: their tallies, and the horizon that keeps them from counting twice."""

import msgspec

from betastream.definitions.model import Definitions
from betastream.join.layout import NEVER


class FrozenExperiment(msgspec.Struct, frozen=True):
    horizon_ms: int
    """Every unit enrolled before this is forgotten."""
    archived: bool
    totals: bytes
    detail: bytes


class Frozen(msgspec.Struct, frozen=True):
    experiments: dict[str, FrozenExperiment] = {}
    names: list[str] = []
    """Those that the tallies refer to."""

    def horizons(self, definitions: Definitions) -> dict[str, int]:
        """An archived experiment takes no more facts at all, until the definitions reopen it."""
        return {
            name: NEVER if frozen.archived and definitions.experiment(name).archived else frozen.horizon_ms
            for name, frozen in self.experiments.items()
        }
