"""Events on their way from request threads to the log."""

import threading
from collections import deque
from collections.abc import Sequence

import msgspec


class Assigned(msgspec.Struct, omit_defaults=True, gc=False):
    experiment: str
    unit: str
    arm: str | None
    timestamp: int
    probability: float | None = None
    split: str | None = None
    group: str | None = None
    same_as: str | None = None


class Outcome(msgspec.Struct, omit_defaults=True, gc=False):
    unit: str
    success: bool
    timestamp: int
    experiment: str | None = None
    metric: str | None = None
    arm: str | None = None
    same_as: str | None = None


class Link(msgspec.Struct, gc=False):
    unit: str
    same_as: str
    timestamp: int


class Withdrawal(msgspec.Struct, omit_defaults=True, gc=False):
    unit: str
    withdrawn: bool
    timestamp: int
    experiment: str | None = None
    erase: bool = False


Event = Assigned | Outcome | Link | Withdrawal
"""All but outcomes go with the assignments."""

# Large, because a busy process gives the sender the interpreter only every few milliseconds.
_BATCH = 20_000


class Outbox:
    """A bounded queue with many writers and one sender. An event stays until delivered or refused."""

    def __init__(self, capacity: int) -> None:
        self.sent = 0
        self.dropped = 0
        self.why_dropped = ""
        self._settled = 0
        """Those sent, and those that were refused for good."""
        self._capacity = capacity
        self._room = capacity
        self._queue: deque[Event] = deque()
        self._sending: list[Event] = []
        self._progress = threading.Condition()
        # Reentrant, as a signal handler may assign while its own thread is counting a drop.
        self._counting = threading.RLock()

    def put(self, event: Event) -> bool:
        """Whether there was room."""
        # No lock: a deque is safe across threads, and a race oversteps the bound by one event a thread.
        if len(self._queue) < self._room:
            self._queue.append(event)
            return True
        self.drop("the buffer is full" if self._capacity else "the allocator is closed")
        return False

    def drop(self, why: str, events: int = 1) -> None:
        with self._counting:
            self.dropped += events
            self.why_dropped = why

    def waiting(self) -> int:
        with self._progress:
            return len(self._queue) + len(self._sending)

    def is_behind(self) -> bool:
        """Whether enough are waiting that the sender should not linger for more."""
        return len(self._queue) >= min(_BATCH, self._capacity) // 4 or bool(self._sending)

    def next_batch(self) -> list[Event]:
        """The oldest events: the same ones again until `settle` is called."""
        with self._progress:
            if not self._sending:
                size = min(len(self._queue), _BATCH)
                self._room = self._capacity - size
                self._sending = [self._queue.popleft() for _ in range(size)]
            return self._sending

    def settle(self, delivered: int, again: Sequence[Event] = ()) -> None:
        """The batch is done with, but for the events to be tried `again`."""
        with self._progress:
            # Otherwise `close` has counted them as dropped.
            if self._sending:
                self.sent += delivered
                self._settled += len(self._sending) - len(again)
                self._sending = list(again)
                self._room = self._capacity - len(again)
                self._progress.notify_all()

    def flush(self, timeout_s: float) -> bool:
        with self._progress:
            target, refused = self._settled + self.waiting(), self._settled - self.sent
            settled = self._progress.wait_for(lambda: self._settled >= target, timeout_s)
            return settled and self._settled - self.sent == refused

    def close(self) -> None:
        """Drop what is left, and all that comes later."""
        with self._progress:
            self._capacity = self._room = 0
            if left := self.waiting():
                self.drop("they were still not delivered at close", left)
            self._queue.clear()
            self._sending = []
