"""What a worker says when its topics are no longer as it left them."""

from aiokafka import TopicPartition

from betastream.errors import BetastreamError

REBUILD = "stop the workers and run `betastream rebuild`, which counts the inputs afresh"


def resized(topic: str, began_with: int) -> BetastreamError:
    return BetastreamError(f"topic {topic} was resized, and no longer has {began_with} partitions: {REBUILD}")


def recreated(topic: str) -> BetastreamError:
    return BetastreamError(f"topic {topic} was deleted or created again, so stored state is gone: {REBUILD}")


def gap(partition: TopicPartition, offset: int, otherwise: str = "") -> BetastreamError:
    return BetastreamError(
        f"topic {partition.topic}, partition {partition.partition}, no longer holds offset {offset}, "
        "which was next to be read: records expired or were deleted unread, so counts may fall short. "
        f"To go on without them, start once with --accept-gaps{otherwise}"
    )
