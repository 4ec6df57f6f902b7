"""The names and settings of a deployment's topics and consumer groups."""

import re
from dataclasses import dataclass, field

from betastream.errors import BetastreamError
from betastream.model import limits

DEFAULT_SHARDS, MOST_SHARDS = 8, 1024
INPUT_PARTITIONS = 4
TALLY_PARTITIONS = 2
RECORD_BYTES = "max.message.bytes"
PORTABLE = ("retention.ms", "retention.bytes", RECORD_BYTES)
"""Advice that managed clusters take too. MSK Serverless takes none of the rest."""

_MINUTE_MS = 60_000
_DAY_MS = 86_400_000
# Letters hold whole records, personal data included. Only a segment that is wholly old is deleted.
LETTER_RETENTION = {
    "retention.ms": str(30 * _DAY_MS),
    "retention.bytes": str(10 << 30),
    "segment.ms": str(_DAY_MS),
}
_ROOMY = {RECORD_BYTES: str(2 << 20)}
# For a record an experiment, rewritten many times a second: a new reader must not wade through hours of them.
_RAPID = {
    "segment.ms": str(_MINUTE_MS),
    "segment.bytes": str(50 << 20),  # the least that Confluent Cloud takes
    "min.compaction.lag.ms": "0",
    RECORD_BYTES: str(limits.SNAPSHOT_BYTES),
}


@dataclass(frozen=True)
class TopicSpec:
    name: str
    partitions: int
    required: dict[str, str] = field(default_factory=dict)
    """Settings without which results would be wrong. A worker checks them."""
    advised: dict[str, str] = field(default_factory=dict)
    """Settings that we create the topic with where the cluster lets us. An operator may change them."""


class Topics:
    def __init__(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", name):
            raise BetastreamError(f"--name {name!r} must be 1 to 200 letters, digits, '.', '_' or '-'")
        self.name = name
        self.assignments = f"{name}.assignments"
        self.outcomes = f"{name}.outcomes"
        self.snapshots = f"{name}.snapshots"
        self.history = f"{name}.history"
        self.dead_letters = f"{name}.dead-letters"
        self.resent = f"{name}.resent"
        self.facts = f"{name}.facts"
        self.units = f"{name}.units"
        self.tallies = f"{name}.tallies"
        self.arms = f"{name}.arms"
        self.control = f"{name}.control"
        self.ingest_group = f"{name}.ingest"
        self.join_group = f"{name}.join"
        self.posterior_group = f"{name}.posterior"

    def public(self) -> list[TopicSpec]:
        """Topics that users write or read. They may have any number of partitions."""
        # Kafka 4 refuses a time over an hour ahead.
        any_time = {"message.timestamp.after.max.ms": str(2**63 - 1)}
        inputs = {"retention.ms": "-1"} | any_time
        letters = LETTER_RETENTION | any_time | _ROOMY
        return [
            TopicSpec(self.assignments, INPUT_PARTITIONS, advised=inputs),
            TopicSpec(self.outcomes, INPUT_PARTITIONS, advised=inputs),
            TopicSpec(self.resent, 1, advised=letters),
            TopicSpec(self.dead_letters, 1, advised=letters),
            _compacted(self.snapshots, 1, _RAPID),
            TopicSpec(self.history, 1, advised={"retention.ms": str(400 * _DAY_MS)} | _ROOMY),
        ]

    def internal(self, shards: int = DEFAULT_SHARDS) -> list[TopicSpec]:
        """Topics that hold the workers' state. Their partition counts are fixed once they are in use."""
        log = {"cleanup.policy": "delete", "message.timestamp.type": "LogAppendTime"}
        return [
            TopicSpec(self.facts, shards, log, {"retention.ms": str(7 * _DAY_MS)} | _ROOMY),
            # What is erased must leave it within a day, however little else has changed.
            _compacted(self.units, shards, {"max.compaction.lag.ms": str(_DAY_MS // 4)} | _ROOMY),
            TopicSpec(
                self.tallies,
                TALLY_PARTITIONS,
                {"cleanup.policy": "delete"},
                {"retention.ms": str(60 * _MINUTE_MS), "segment.ms": str(10 * _MINUTE_MS)} | _ROOMY,
            ),
            _compacted(self.arms, TALLY_PARTITIONS, _RAPID),
            _compacted(self.control, 1),
        ]


def _compacted(name: str, partitions: int, own: dict[str, str] | None = None) -> TopicSpec:
    advised = {
        "segment.ms": str(10 * _MINUTE_MS),
        "min.compaction.lag.ms": str(10 * _MINUTE_MS),
        "min.cleanable.dirty.ratio": "0.2",
        "delete.retention.ms": str(60 * _MINUTE_MS),
    }
    return TopicSpec(name, partitions, {"cleanup.policy": "compact"}, advised | (own or _ROOMY))
