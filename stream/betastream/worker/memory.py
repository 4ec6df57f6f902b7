"""The memory budget."""

from pathlib import Path

import psutil

from betastream.worker import metrics

_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
# For fetches, blocks and snapshots on their way through.
_WORKING_BYTES = 64 << 20


def default_budget(limit_files: tuple[Path, ...] = _CONTAINER_LIMITS) -> int:
    """The container's limit, or else the machine's memory."""
    limits = [path.read_text().strip() for path in limit_files if path.exists()]
    return min([int(psutil.virtual_memory().total), *(int(limit) for limit in limits if limit.isdigit())])


class Memory:
    def __init__(self, budget_bytes: int) -> None:
        self._budget_bytes = budget_bytes
        self._process = psutil.Process()
        metrics.MEMORY_BUDGET.set(budget_bytes)

    def shortage(self, largest_shard_bytes: int, stopped: bool = False) -> str | None:
        """Why there is no room for more facts, or None. Growing or sweeping a shard copies it.

        Once `stopped`, it takes a little more room to go on, or /readyz would flap.
        """
        resident = self._process.memory_info().rss
        if (
            resident + _WORKING_BYTES * (1.25 if stopped else 1) + 1.5 * largest_shard_bytes
            < self._budget_bytes
        ):
            return None
        return (
            f"the join has stopped taking facts: {resident >> 20} MiB of its memory budget of "
            f"{self._budget_bytes >> 20} MiB are in use, and the rest is working room. Nothing is lost. "
            "Raise --memory-budget, add a worker, or archive an experiment"
        )
