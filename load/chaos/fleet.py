"""Keeps workers running as an orchestrator would: it restarts any that exits or fails /livez."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from signal import Signals

import aiohttp

from betastream.demo.worker import LocalWorker
from betastream.errors import BetastreamError
from load.chaos.link import Link

_START_S = 60
_UNLIVE_S = 15
_STOP_S = 30


class Seat:
    """The place of one worker, with its own link to the brokers, copy of the definitions and folder."""

    def __init__(self, name: str, folder: Path, link: Link) -> None:
        folder.mkdir(exist_ok=True)
        self.link = link
        self.config = folder / "betastream.toml"
        self.data = folder / "data"
        self.budget_bytes: int | None = None
        self.worker: LocalWorker | None = None
        self.paused = False
        self.restarts: Counter[str] = Counter()
        """Why a worker had to be replaced, where no fault had ended it."""
        self._name, self._log = name, folder / "worker.log"
        self._holds = 0
        self._live_by = 0.0

    async def supervise(self) -> None:
        try:
            while True:
                await asyncio.sleep(0.5)
                if self.worker:
                    await self._probe(self.worker)
                elif not self._holds:
                    arguments = [f"--data={self.data}"]
                    arguments += [f"--memory-budget={self.budget_bytes}"] if self.budget_bytes else []
                    self.worker = LocalWorker(
                        self.link.brokers, self._name, self.config, self._log, arguments
                    )
                    self._live_by = time.time() + _START_S
        finally:
            self.kill()

    async def passes(self, probe: str) -> bool:
        return (await self._ask(probe))[0] == 200

    async def health(self) -> str:
        answers = [f"/{probe} {await self._ask(probe)}" for probe in ("livez", "readyz")]
        return f"{self.config.parent.name}: {', '.join(answers)}"

    def kill(self) -> None:
        if self.worker:
            self.worker.kill()
        self.worker, self.paused = None, False

    async def terminate(self) -> None:
        """Send SIGTERM, and wait for the worker to end."""
        if not (worker := self.worker):
            return
        self.worker, self.paused = None, False
        with self.held():
            worker.process.send_signal(Signals.SIGCONT)
            if await asyncio.to_thread(worker.stop, _STOP_S) == -Signals.SIGKILL:
                self.restarts[f"still running {_STOP_S} s after SIGTERM"] += 1

    async def pause(self, seconds: float) -> None:
        worker = self.worker
        assert worker
        self.paused = True
        worker.process.send_signal(Signals.SIGSTOP)
        await asyncio.sleep(seconds)
        if self.worker is worker:
            worker.process.send_signal(Signals.SIGCONT)
            self.paused = False

    @contextmanager
    def held(self) -> Iterator[None]:
        """No new worker starts here during this block."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1

    async def _ask(self, probe: str) -> tuple[int | None, str]:
        if not self.worker:
            return None, "no worker"
        url, timeout = f"{self.worker.url}/{probe}", aiohttp.ClientTimeout(total=3)
        try:
            async with aiohttp.request("GET", url, timeout=timeout) as reply:
                return reply.status, (await reply.text()).strip()
        except aiohttp.ClientError, TimeoutError:
            return None, "no answer"

    async def _probe(self, worker: LocalWorker) -> None:
        try:
            worker.check()
        except BetastreamError as error:
            reason = str(error)
        else:
            if self.paused or await self.passes("livez"):
                self._live_by = time.time() + _UNLIVE_S
            if self.worker is not worker or time.time() < self._live_by:
                return
            reason = "failed /livez"
        self.restarts[reason[:200]] += 1
        self.kill()


@asynccontextmanager
async def stopped(seats: Sequence[Seat]) -> AsyncIterator[None]:
    """These seats are empty during the block."""
    with ExitStack() as holds:
        for seat in seats:
            holds.enter_context(seat.held())
        await asyncio.gather(*(seat.terminate() for seat in seats))
        yield
