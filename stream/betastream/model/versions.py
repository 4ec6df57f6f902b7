"""Which of two snapshots, or of two points of history, is the later."""

from typing import Protocol


class Versioned(Protocol):
    @property
    def founded(self) -> int | None: ...
    @property
    def version(self) -> int: ...


def is_stale(arriving: Versioned, held: Versioned) -> bool:
    """True for what a paused worker writes after its successor has.

    Versions compare only within one founding of the state. Each founding takes its base from a clock, which
    may have been wrong, so between two of them the one that arrives later wins.
    """
    return arriving.founded == held.founded and arriving.version < held.version
