"""Posts notices in the background. Nothing that makes a snapshot ever waits for it."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

import aiohttp

from betastream.definitions.webhooks import Webhook
from betastream.worker import metrics
from betastream.worker.webhooks.notices import Notice
from betastream.worker.webhooks.receivers import Receiver, body_of

log = logging.getLogger(__name__)

WAITS_S = (1, 4, 15, 60, 300, 900, 2_400)
"""Between tries: about an hour in all."""
_TIMEOUT_S = 15
_CONNECTIONS = 4
"""To each receiver."""
_MOST_WAITING = 1_000
"""For each receiver."""
_OLDEST_MS = 86_400_000
_GONE = 410


class _Line:
    """One webhook's share of the work, so that a slow receiver holds up no other."""

    def __init__(self) -> None:
        self.connections = asyncio.Semaphore(_CONNECTIONS)
        self.waiting = 0
        self.latest: dict[tuple[str, str], asyncio.Event] = {}
        """By experiment and subject: set when the last notice about it is done with."""


class Notifier:
    def __init__(
        self,
        deployment: str,
        webhooks: Callable[[], Sequence[Webhook]],
        settle: Callable[[Notice], None],
        waits_s: Sequence[float] = WAITS_S,
    ) -> None:
        """`settle` is called once every receiver has the notice, or has been given up."""
        self._deployment, self._webhooks, self._settle, self._waits_s = deployment, webhooks, settle, waits_s
        self._lines = defaultdict[Webhook, _Line](_Line)
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def post(self, notice: Notice) -> None:
        if notice.id not in self._tasks:
            self._tasks[notice.id] = task = asyncio.create_task(self._tell_all(notice))
            task.add_done_callback(lambda _: self._tasks.pop(notice.id))

    def abandon(self) -> None:
        """What is unsettled is in the table, for the experiment's next owner."""
        for task in self._tasks.values():
            task.cancel()

    async def _tell_all(self, notice: Notice) -> None:
        wanting = [each for each in self._webhooks() if each.wants(notice.experiment, notice.type)]
        await asyncio.gather(*(self._tell(webhook, notice) for webhook in wanting))
        self._settle(notice)

    async def _tell(self, webhook: Webhook, notice: Notice) -> None:
        line = self._lines[webhook]
        if line.waiting >= _MOST_WAITING:
            return _give_up(webhook, notice, f"{_MOST_WAITING:,} others are waiting")
        # In order, or "no longer warns" could overtake the warning.
        about = notice.experiment, notice.subject
        before, done = line.latest.get(about), asyncio.Event()
        line.latest[about] = done
        line.waiting += 1
        try:
            if before:
                await before.wait()
            await self._keep_trying(webhook, line, notice)
        finally:
            line.waiting -= 1
            done.set()
            if line.latest.get(about) is done:
                del line.latest[about]

    async def _keep_trying(self, webhook: Webhook, line: _Line, notice: Notice) -> None:
        answer: int | str = "it is more than a day old"
        for wait_s in (0, *self._waits_s):
            await asyncio.sleep(wait_s)
            if webhook not in self._webhooks():
                return
            if time.time() * 1000 - notice.time_ms > _OLDEST_MS:
                break
            async with line.connections:
                answer = await self._try(webhook, notice)
            if isinstance(answer, int) and 200 <= answer < 300:
                metrics.WEBHOOKS.labels("delivered").inc()
                return
            metrics.WEBHOOKS.labels("failed").inc()
            if answer == _GONE:
                break
            if not wait_s:
                log.warning("the webhook %s failed (%s), and will be tried again", webhook.url_env, answer)
        _give_up(webhook, notice, answer)

    async def _try(self, webhook: Webhook, notice: Notice) -> int | str:
        """The status, or else the kind of error. An error's own words would show the URL."""
        receiver, body = Receiver.of(webhook), body_of(notice, webhook, self._deployment)
        try:
            async with aiohttp.request(
                "POST",
                receiver.url,
                data=body,
                headers=receiver.headers(notice, body, int(time.time())),
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(total=_TIMEOUT_S),
            ) as reply:
                return reply.status
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return type(error).__name__


def _give_up(webhook: Webhook, notice: Notice, cause: int | str) -> None:
    metrics.WEBHOOKS.labels("dropped").inc()
    log.error(
        "gave up on %s of %r for the webhook %s (%s)", notice.type, notice.experiment, webhook.url_env, cause
    )
