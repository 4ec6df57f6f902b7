"""Reads the latest records of each input topic through the worker's own decoder."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from betastream.decode.decoder import Decoded, Decoder
from betastream.decode.mismatches import IdSample
from betastream.decode.names import Names
from betastream.decode.records import NO_RECORD_TIME, record_time_ms
from betastream.definitions.model import Definitions
from betastream.doctor.joining import Event, events_of, ids_of
from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.kafka.fetch.batches import Chunk
from betastream.kafka.read.browse import browser
from betastream.model.facts import DAY_ALONE, are_linked
from betastream.registry.client import decode_now


@dataclass
class TopicSample:
    records: int = 0
    whole: bool = True
    tally: Counter[tuple[str, str]] = field(default_factory=Counter)
    skips: Counter[str] = field(default_factory=Counter)
    filters: Counter[str] = field(default_factory=Counter)
    """How many records each of the sources' filters matched."""
    rejections: Counter[str] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)
    """The first rejection for each reason, and where it is."""
    events: dict[Event, int] = field(default_factory=dict)
    """With the time of the record that each came in."""
    links: set[tuple[int, int]] = field(default_factory=set)
    lags_ms: list[int] = field(default_factory=list)
    """Each record's time less its event's, where the event states one."""

    def add(self, partition: int, records: Chunk, decoded: Decoded) -> None:
        self.records += len(records) + len(records.unreadable)
        self.tally += decoded.tally
        self.skips += decoded.skips
        self.filters.update(decoded.filters)
        rejected = [(records[index], reason, detail) for index, reason, detail in decoded.rejections]
        for record, reason, detail in rejected + [each[:3] for each in records.unreadable]:
            self.rejections[reason] += 1
            self.examples.setdefault(reason, f"{detail} (partition {partition}, offset {record.offset})")
        for block, origins, originals in zip(decoded.blocks, decoded.origins, decoded.originals, strict=True):
            if not originals:
                continue
            if are_linked(block.facts).any():
                self.links.update(ids_of(originals))
                continue
            written_ms = np.array([record_time_ms(records[origin]) for origin in origins.tolist()])
            self.events.update(zip(events_of(block, originals), written_ms.tolist(), strict=True))
            lags_ms = (written_ms - block.facts["time_ms"])[
                (written_ms != NO_RECORD_TIME) & (block.facts["kind"] & DAY_ALONE == 0)
            ]
            # With no lag at all, one time was taken from the other, which says nothing of clocks.
            self.lags_ms += lags_ms[lags_ms != 0].tolist()


@dataclass
class Sample:
    topics: dict[str, TopicSample] = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    mismatches: list[str] = field(default_factory=list)
    """The likely causes of ids that do not join."""
    since_ms: int | None = None
    """Outcomes written before this time may have been left out. None if all were read."""


async def take_sample(
    cluster: Cluster, topics: Topics, definitions: Definitions, most: int, now_ms: int
) -> Sample:
    """Up to `most` records of each topic, shared among its partitions by their sizes."""
    sample, ids = Sample(), IdSample(most)
    names = Names(definitions)
    decoder = Decoder(definitions, names, topics.assignments, topics.outcomes, sample.warnings.append)
    declared = {source.topic for source in definitions.sources}
    async with browser(cluster) as reader:
        # Those who map their own topics need ours only once a worker runs.
        sample.absent = sorted(topic for topic in declared or decoder.topics if not reader.sees(topic))
        for topic in sorted(filter(reader.sees, decoder.topics)):
            taken = sample.topics[topic] = TopicSample()
            spans = await reader.spans(topic)
            held = sum(map(len, spans.values()))
            taken.whole = held <= most
            starts_ms: dict[int, int] = {}
            for partition, span in spans.items():
                share = len(span) if taken.whole else -(-most * len(span) // held)
                async for records in reader.read(partition, range(span.stop - share, span.stop)):
                    if records and share < len(span):
                        starts_ms.setdefault(partition.partition, record_time_ms(records[0]))
                    decoded = await decode_now(decoder, topic, records, now_ms, explain=True)
                    taken.add(partition.partition, records, decoded)
                    for block, originals in zip(decoded.blocks, decoded.originals, strict=True):
                        ids.see(block, originals)
            if starts_ms and taken.tally["outcome", "accepted"]:
                sample.since_ms = max(sample.since_ms or 0, *starts_ms.values())
    if not sample.topics:
        raise BetastreamError(
            f"there is no topic {' or '.join(sample.absent)} that we may read: "
            "check --name, or name your own topics under [[sources]] in --config"
        )
    sample.mismatches = ids.causes()
    return sample
