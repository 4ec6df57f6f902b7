"""Closes allocators when the process ends, and restarts them in a forked child."""

import atexit
import os
from collections.abc import Callable
from multiprocessing.util import Finalize, register_after_fork

Action = Callable[[], None]

_open: dict[object, tuple[Action, Action]] = {}


def watch(owner: object, close: Action, restart: Action) -> None:
    _open[owner] = close, restart


def forget(owner: object) -> bool:
    """True for the first call only."""
    return _open.pop(owner, None) is not None


def _close_all() -> None:
    for close, _ in list(_open.values()):
        close()


def _restart_all() -> None:
    for _, restart in list(_open.values()):
        restart()


def _close_all_with_multiprocessing(close_all: Action) -> None:
    """Its children skip atexit, and start with none of their parent's finalizers."""
    Finalize(None, close_all, exitpriority=0)


atexit.register(_close_all)
os.register_at_fork(after_in_child=_restart_all)
_close_all_with_multiprocessing(_close_all)
register_after_fork(_close_all, _close_all_with_multiprocessing)
