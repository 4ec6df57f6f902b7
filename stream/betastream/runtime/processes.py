"""Local servers that never outlive the process that started them."""

import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from betastream.errors import BetastreamError

LOOPBACK = "127.0.0.1"

# The kernel closes our end of the guard's pipe however we die, kill -9 included.
_GUARD = 'read -r _; kill -9 "$1"'
# Below the ports that systems give to outgoing connections, so that none takes one while a server starts.
_PORTS = range(20_000, 32_000)


class Child:
    """A running command, with its output appended to `log`.

    It has a session of its own, so Ctrl-C reaches only the parent, which stops its children in order.
    """

    def __init__(
        self, title: str, command: Sequence[str], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.title = title
        self.log = log
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,
            )
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", str(self.process.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait_until(self, ready: Callable[[], bool], seconds: float = 180) -> None:
        deadline = time.monotonic() + seconds
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise BetastreamError(f"{self.title} was not ready in {seconds:.0f} s: {self._last_words()}")
            time.sleep(0.1)

    def check(self) -> None:
        """Raise if it has ended."""
        if (status := self.process.poll()) is not None:
            raise BetastreamError(f"{self.title} ended with status {status}: {self._last_words()}")

    def stop(self, seconds: float = 30) -> int:
        """Send SIGTERM, and SIGKILL if that has not worked within `seconds`. Gives the exit status."""
        self.process.terminate()
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            status = self.kill()
        return status

    def kill(self) -> int:
        self.process.kill()
        self._guard.kill()
        self._guard.communicate()
        return self.process.wait()

    def _last_words(self) -> str:
        """The last line of output that is not a frame of a stack trace."""
        lines = self.log.read_text(errors="replace").splitlines()
        return next((line for line in reversed(lines) if line[:1].strip()), "it printed nothing")


def interrupt_on_termination() -> None:
    """Make SIGTERM and a closed terminal unwind the main thread as Ctrl-C does."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # nohup ignores SIGHUP on purpose; a shell ignores SIGINT in any job that it puts in the background.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


# Each port is offered once, since a server binds its port only some seconds after it is chosen.
_unoffered = iter(random.Random().sample(_PORTS, len(_PORTS)))


def free_port() -> int:
    return next(filter(is_free, _unoffered))
