"""The latest snapshot of every experiment.

This shares a core with the pipeline, so a record costs one partial decode, and is kept as bytes.
"""

import logging
from typing import Any

import cramjam
import msgspec
import orjson
import xxhash

from betastream.model import limits
from betastream.model.versions import is_stale

log = logging.getLogger(__name__)

SCHEMA = 1
# Archived experiments give up their places in the worker, but keep their snapshots and history.
MOST_EXPERIMENTS = 2 * limits.EXPERIMENTS


class _Arm(msgspec.Struct, gc=False):
    assigned: int


class _Check(msgspec.Struct, gc=False):
    state: str


class _Allocation(msgspec.Struct, gc=False, frozen=True):
    declared: bool = False


class _Head(msgspec.Struct, gc=False):
    schema: int
    experiment: str
    version: int
    arms: list[_Arm]
    as_of: str | None = None
    archived: bool = False
    founded: int | None = None
    winner: str | None = None
    checks: dict[str, _Check] = {}
    incomplete: bool = False
    allocation: _Allocation = _Allocation()


_decode_head = msgspec.json.Decoder(_Head).decode


class Stored(msgspec.Struct, gc=False):
    """One snapshot, and the fields that the list sorts and filters by."""

    experiment: str
    founded: int | None
    version: int
    as_of: str | None
    """None if it is archived, and so is not meant to keep up."""
    assigned: int
    decided: bool
    warned: bool
    declared: bool
    """Its `arms` are."""
    etag: str
    compressed: bytes
    summary: bytes | None = None
    """Its row of the list, once someone has asked for that."""
    plan: Any = None
    """Likewise, what clients are assigned by."""

    def body(self) -> bytes:
        return bytes(cramjam.snappy.decompress_raw(self.compressed))

    def decoded(self) -> Any:
        return orjson.loads(self.body())


class LatestSnapshots:
    def __init__(self, capacity: int = MOST_EXPERIMENTS) -> None:
        self.snapshots: dict[str, Stored] = {}
        """In the order of their last update."""
        self.declared: set[str] = set()
        """Those that declare their arms, so that a client need not wait while we look through the rest."""
        self._capacity = capacity
        self._warned = False

    def take(self, key: bytes | None, value: bytes | None) -> None:
        """Apply one record of the snapshot topic. When full, drop the least recently published."""
        if value is None:
            self._forget((key or b"").decode(errors="replace"))
            return
        try:
            head = _decode_head(value)
        except ValueError as error:
            self._warn_once(str(error))
            return
        if head.schema != SCHEMA:
            self._warn_once(f"its schema is {head.schema}, and this release reads {SCHEMA}")
            return
        held = self.snapshots.get(head.experiment)
        if held is not None:
            if is_stale(head, held):
                return
            self._forget(head.experiment)
        elif len(self.snapshots) >= self._capacity:
            self._forget(next(iter(self.snapshots)))
        if head.allocation.declared:
            self.declared.add(head.experiment)
        self.snapshots[head.experiment] = Stored(
            head.experiment,
            head.founded,
            head.version,
            as_of=None if head.archived else head.as_of,
            assigned=sum(arm.assigned for arm in head.arms),
            decided=head.winner is not None,
            warned=head.incomplete or any(check.state == "warning" for check in head.checks.values()),
            declared=head.allocation.declared,
            etag=xxhash.xxh3_64_hexdigest(value),
            compressed=bytes(cramjam.snappy.compress_raw(value)),
        )

    def clear(self) -> None:
        self.snapshots.clear()
        self.declared.clear()

    def _forget(self, experiment: str) -> None:
        self.snapshots.pop(experiment, None)
        self.declared.discard(experiment)

    def _warn_once(self, cause: str) -> None:
        if not self._warned:
            log.warning("skipping records of the snapshot topic that we cannot read; the first: %r", cause)
        self._warned = True
