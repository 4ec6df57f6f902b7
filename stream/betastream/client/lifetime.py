"""Closes allocators when the process ends, and restarts them in a forked child."""

import atexit
import functools
import os
import signal
import threading
import time
from collections.abc import Callable
from multiprocessing import current_process
from multiprocessing.util import Finalize, register_after_fork

Action = Callable[[], None]

_open: dict[object, tuple[Action, Action]] = {}


def watch(owner: object, close: Action, restart: Action) -> None:
    """`close` may be called again while it is running, from a signal handler."""
    _open[owner] = close, restart
    _expect_sigterm()


def forget(owner: object) -> None:
    _open.pop(owner, None)


def _close_all() -> None:
    for close, _ in list(_open.values()):
        close()


def _restart_all() -> None:
    for _, restart in list(_open.values()):
        restart()


def _close_all_with_multiprocessing(close_all: Action) -> None:
    """Its children skip atexit, and start with none of their parent's finalizers."""
    Finalize(None, close_all, exitpriority=0)
    _expect_sigterm()


def _expect_sigterm() -> None:
    """That is how a pool ends its children. Any other process's signals are the application's own affair."""
    # By name, since a spawned child has no `parent_process()` while it imports the main module.
    in_child = current_process().name != "MainProcess"
    unhandled = signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _close_all_and_die)
    if _open and in_child and unhandled and threading.current_thread() is threading.main_thread():
        _handle_sigterm(os.getpid())


@functools.cache
def _handle_sigterm(pid: int) -> None:
    """Once for each process."""
    heard, tell = os.pipe()
    os.set_blocking(tell, False)
    signal.set_wakeup_fd(tell, warn_on_full_buffer=False)
    signal.signal(signal.SIGURG, lambda *_: None)
    signal.signal(signal.SIGTERM, _close_all_and_die)
    threading.Thread(target=_rouse_main_thread, args=(heard,), name="betastream-sigterm", daemon=True).start()


def _rouse_main_thread(heard: int) -> None:
    """Python runs no handler for a signal that comes just as the main thread starts to wait for a lock.

    The pool would then wait for this child for ever. SIGURG, which does nothing else, interrupts that wait.
    """
    while numbers := os.read(heard, 64):
        if signal.SIGTERM in numbers:
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)


def _close_all_and_die(*_: object) -> None:
    # Otherwise a later handler is passing the signal on, and when to end is for it to say.
    if signal.getsignal(signal.SIGTERM) is _close_all_and_die:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        try:
            _close_all()
        finally:
            signal.raise_signal(signal.SIGTERM)


atexit.register(_close_all)
os.register_at_fork(after_in_child=_restart_all)
_close_all_with_multiprocessing(_close_all)
register_after_fork(_close_all, _close_all_with_multiprocessing)
