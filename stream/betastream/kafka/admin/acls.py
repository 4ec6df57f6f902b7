"""The least that each kind of client must be allowed. In Kafka, Read and Write each imply Describe."""

from collections.abc import Iterable
from dataclasses import dataclass

from betastream.kafka.admin.topics import Topics


@dataclass(frozen=True)
class Grant:
    operations: tuple[str, ...]
    topics: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


def worker_grants(topics: Topics, source_topics: Iterable[str]) -> list[Grant]:
    """They also cover the commands of whoever runs the workers. None lets us write to an input."""
    inputs = tuple(sorted({topics.assignments, topics.outcomes, *source_topics}))
    ours = tuple(spec.name for spec in topics.public() + topics.internal() if spec.name not in inputs)
    return [
        Grant(("Read", "DescribeConfigs"), topics=inputs),
        Grant(("Read", "Write", "DescribeConfigs"), topics=ours),
        Grant(("Read",), groups=(topics.ingest_group, topics.join_group, topics.posterior_group)),
    ]


def http_client_grants(topics: Topics) -> list[Grant]:
    """What a worker or `betastream serve` needs besides, to log for its HTTP clients."""
    return [Grant(("Write",), topics=(topics.assignments, topics.outcomes))]


def allocator_grants(topics: Topics) -> list[Grant]:
    return [
        Grant(("Read",), topics=(topics.snapshots,)),
        Grant(("Write",), topics=(topics.assignments, topics.outcomes)),
    ]
