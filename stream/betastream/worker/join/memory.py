"""The memory budget."""

import random
from collections.abc import Iterator
from pathlib import Path

import psutil

from betastream.worker import metrics

# For fetches, blocks and snapshots on their way through.
_WORKING_BYTES = 64 << 20
# Writing more than this in one go would hold up the worker for most of a second.
_LARGEST_SHARD_BYTES = 256 << 20


def default_budget(root: Path = Path("/")) -> int:
    """The least of the machine's memory and the limits on our cgroup and those above it."""
    limits = [path.read_text().strip() for path in _limit_files(root) if path.exists()]
    return min([int(psutil.virtual_memory().total), *(int(limit) for limit in limits if limit.isdigit())])


def _limit_files(root: Path) -> Iterator[Path]:
    """A container may be shown the host's path and have its own cgroup at the top, which is looked at too."""
    membership, mounts = root / "proc/self/cgroup", root / "sys/fs/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:  # version 2
                yield from (mounts / group / "memory.max", mounts / group / "memory.high")
            elif "memory" in controllers.split(","):
                yield mounts / "memory" / group / "memory.limit_in_bytes"


class Memory:
    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._process = psutil.Process()
        metrics.MEMORY_BUDGET.set(budget_bytes)

    def shard_bytes(self) -> int:
        """The most that a shard's units may take. It varies, so that shards do not all go to disk at once."""
        return int(min(self._budget_bytes // 16, _LARGEST_SHARD_BYTES) * random.uniform(0.7, 1))

    def is_tight(self, largest_shard_bytes: int) -> bool:
        """Whether units should go to disk. Writing a shard out copies it, and sorts the copy."""
        return self._resident + 2 * _WORKING_BYTES + 2.5 * largest_shard_bytes > self._budget_bytes

    def shortage(self, stopped: bool = False) -> str | None:
        """Why there is no room for more facts, or None.

        Once `stopped`, it takes a little more room to go on, or /readyz would flap.
        """
        resident = self._resident
        if resident + _WORKING_BYTES * (0.75 if stopped else 0.5) < self._budget_bytes:
            return None
        return (
            f"the join has stopped taking facts: {resident >> 20} MiB of its memory budget of "
            f"{self._budget_bytes >> 20} MiB are in use for what cannot go to disk, and the rest is working "
            "room. Nothing is lost. Raise --memory-budget, or add a worker"
        )

    @property
    def _resident(self) -> int:
        return int(self._process.memory_info().rss)
