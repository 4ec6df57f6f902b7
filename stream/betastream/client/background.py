"""The thread that does all of an allocator's waiting."""

import asyncio
import logging
import selectors
import threading
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from betastream.errors import BetastreamError

log = logging.getLogger("betastream.client")

Job = Callable[[], Awaitable[None]]

_RETRY_S = 1
_REPEAT_WARNING_S = 60


class Background:
    """Runs each job, named by what it does, and starts it again whenever it fails."""

    def __init__(self, jobs: Mapping[str, Job]) -> None:
        self._loop = _Loop()
        self._tasks = [self._loop.create_task(_keep_running(title, job)) for title, job in jobs.items()]
        self._thread = threading.Thread(target=self._run, name="betastream-allocator", daemon=True)
        self._thread.start()

    def stop(self, timeout_s: float) -> None:
        for task in self._tasks:
            with suppress(RuntimeError):  # The loop has closed, so the task has ended.
                self._loop.call_soon_threadsafe(task.cancel)
        self._thread.join(timeout_s)

    def _run(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(asyncio.wait(self._tasks))


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        # A forked child would share an epoll with us, and could unregister our sockets from it.
        super().__init__(selectors.PollSelector())

    def run_in_executor(self, executor: Any, func: Callable[..., Any], *args: Any) -> asyncio.Future[Any]:  # type: ignore[override]
        """Resolve names and compute SASL replies right here: executors refuse work during the exit flush."""

        async def call() -> Any:
            return func(*args)

        return self.create_task(call())


async def _keep_running(title: str, job: Job) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    quiet_until = 0.0
    while not task.cancelling():
        try:
            await job()
        # Closing an aiokafka client may raise CancelledError when nobody cancelled us.
        except (Exception, asyncio.CancelledError) as error:
            if task.cancelling():
                return
            if loop.time() >= quiet_until:
                cause = str(error) if isinstance(error, BetastreamError) else repr(error)
                log.warning("cannot %s, and will keep trying: %s", title, cause)
                quiet_until = loop.time() + _REPEAT_WARNING_S
        await asyncio.sleep(_RETRY_S)
