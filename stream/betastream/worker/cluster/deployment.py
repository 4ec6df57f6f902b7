"""Opens a deployment's stored state: founds it, or checks that its topics are those it began with."""

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from betastream.errors import BetastreamError
from betastream.kafka.admin.faults import REBUILD, recreated, resized
from betastream.kafka.admin.topics import Topics
from betastream.worker.changelog.saves import mark_founded
from betastream.worker.cluster.control import Control, Manifest
from betastream.worker.pacing import now_ms


async def open_deployment(
    topics: Topics,
    partitions: dict[str, int],
    control: Control,
    reader: AIOKafkaConsumer,
    producer: AIOKafkaProducer,
) -> Manifest:
    shards, tally_partitions = partitions[topics.facts], partitions[topics.tallies]

    async def ends(topic: str, count: int) -> list[int]:
        return list((await reader.end_offsets([TopicPartition(topic, n) for n in range(count)])).values())

    # Facts follow the manifest, so look in this order: another worker may be founding it right now.
    has_facts = any(await ends(topics.facts, shards))
    await control.read_to_end(reader)
    if control.manifest is None:
        if has_facts:
            raise BetastreamError(f"topic {topics.control} was deleted or emptied: {REBUILD}")
        await mark_founded(producer, topics.units, shards)
        # Versions rise by one for each record of `facts`, which is far below a thousand a millisecond.
        await control.tell(Manifest(shards, tally_partitions, now_ms() * 1000, bookmarked=True), reader)
    manifest = control.manifest
    assert manifest is not None
    for topic, began_with in ((topics.facts, manifest.shards), (topics.tallies, manifest.tally_partitions)):
        if partitions[topic] != began_with:
            raise resized(topic, began_with)
    if not all(await ends(topics.units, shards)):
        raise recreated(topics.units)
    return manifest
