"""Events on their way from request threads to the log."""

import threading
from collections import deque

import msgspec


class Assigned(msgspec.Struct, omit_defaults=True, gc=False):
    experiment: str
    unit: str
    arm: str | None
    timestamp: int
    probability: float | None = None
    group: str | None = None


class Outcome(msgspec.Struct, omit_defaults=True, gc=False):
    unit: str
    success: bool
    timestamp: int
    experiment: str | None = None
    metric: str | None = None
    arm: str | None = None


Event = Assigned | Outcome

# Large, because a busy process gives the sender the interpreter only every few milliseconds.
_BATCH = 20_000


class Outbox:
    """A bounded queue with many writers and one sender. An event leaves it only once it is delivered."""

    def __init__(self, capacity: int) -> None:
        self.sent = 0
        self.dropped = 0
        self.why_dropped = ""
        self._capacity = capacity
        self._room = capacity
        self._queue: deque[Event] = deque()
        self._sending: list[Event] = []
        self._progress = threading.Condition()
        # Reentrant, as a signal handler may assign while its own thread is counting a drop.
        self._counting = threading.RLock()

    def put(self, event: Event) -> None:
        # No lock: a deque is safe across threads, and a race oversteps the bound by one event a thread.
        if len(self._queue) < self._room:
            self._queue.append(event)
        else:
            self.drop("the buffer is full" if self._capacity else "the allocator is closed")

    def drop(self, why: str, events: int = 1) -> None:
        with self._counting:
            self.dropped += events
            self.why_dropped = why

    def waiting(self) -> int:
        with self._progress:
            return len(self._queue) + len(self._sending)

    def next_batch(self) -> list[Event]:
        """The oldest events: the same ones again until `delivered` is called."""
        with self._progress:
            if not self._sending:
                size = min(len(self._queue), _BATCH)
                self._room = self._capacity - size
                self._sending = [self._queue.popleft() for _ in range(size)]
            return self._sending

    def delivered(self) -> None:
        with self._progress:
            self.sent += len(self._sending)
            self._sending = []
            self._room = self._capacity
            self._progress.notify_all()

    def flush(self, timeout_s: float) -> bool:
        with self._progress:
            target = self.sent + self.waiting()
            return self._progress.wait_for(lambda: self.sent >= target, timeout_s)

    def close(self) -> None:
        """Drop what is left, and all that comes later."""
        with self._progress:
            self._capacity = self._room = 0
            if left := self.waiting():
                self.drop("they were still not delivered at close", left)
            self._queue.clear()
            self._sending = []
