"""Brings a shard back from its folder and the end of its changelog, or else from the changelog alone."""

import logging
from collections.abc import Callable

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition

from betastream.definitions.model import Definitions
from betastream.join.clock import Clock
from betastream.join.disk.run import Damaged
from betastream.join.image import Image
from betastream.join.shard import Room, Shard
from betastream.worker import metrics
from betastream.worker.changelog.recovery import Progress, Recovery, Restored, log_of
from betastream.worker.changelog.saves import Known
from betastream.worker.join.folder import Folder

log = logging.getLogger(__name__)


class Kept(msgspec.Struct):
    """A shard's image, at a position up to which its changelog had been saved."""

    position: int
    clock: Clock
    appended_ms: int
    starts_ms: dict[str, int]
    known: Known
    image: Image


async def restore(
    consumer: AIOKafkaConsumer,
    changelog: TopicPartition,
    definitions: Definitions,
    folder: Folder,
    room: Room,
    each_step: Callable[[Shard | None], None],
) -> Restored:
    recovery = Recovery(log_of(consumer, changelog), changelog.topic, each_step)
    end = (await consumer.end_offsets([changelog]))[changelog]
    if restored := await from_folder(recovery, end, definitions, folder, room):
        return restored
    folder.drop_image()
    return await recovery.restore(definitions, room)


async def from_folder(
    recovery: Recovery, end_offset: int, definitions: Definitions, folder: Folder, room: Room
) -> Restored | None:
    kept = folder.read_image(Kept)
    if kept is None or kept.known.offset > end_offset:
        return None
    folder.kept = [run.file for run in kept.image.runs]

    def revive() -> Progress:
        try:
            shard = kept.image.revive(definitions, room, folder.open)
        except OSError as error:
            raise _Lacking(error) from error
        return Progress(shard, kept.position, kept.clock, kept.appended_ms, kept.starts_ms)

    try:
        return await recovery.carry_on(kept.known, kept.position, revive)
    except (Damaged, _Lacking) as error:
        log.warning("%s, so a shard is restored from Kafka. Nothing is lost", error)
        metrics.DISK_FAULTS.labels("damaged").inc()
        return None


class _Lacking(Exception):
    """Apart from OSError, which a lost connection is too."""
