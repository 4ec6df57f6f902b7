"""Creates topics with as much of our advice as the cluster will take."""

import logging

from aiokafka import errors
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from betastream.errors import BetastreamError
from betastream.kafka.admin.topics import TopicSpec

log = logging.getLogger(__name__)

_REPLICAS = 3
_REFUSALS = (errors.InvalidConfigurationError, errors.InvalidRequestError, errors.PolicyViolationError)


async def create(admin: AIOKafkaAdminClient, specs: list[TopicSpec]) -> None:
    """Each cluster words a refusal in its own way, so dry runs find out which settings it is about."""
    replicas = min(_REPLICAS, len((await admin.describe_cluster())["brokers"]))
    in_sync = {"min.insync.replicas": str(max(replicas - 1, 1))}
    by_name = {spec.name: spec for spec in specs}

    async def refused(advice: dict[str, dict[str, str]], dry_run: bool) -> dict[str, str]:
        """Why, for each topic whose settings are refused. Any other failure raises."""
        topics = [
            NewTopic(name, by_name[name].partitions, replicas, topic_configs=own | by_name[name].required)
            for name, own in advice.items()
        ]
        causes = {}
        for name, code, *message in (await admin.create_topics(topics, validate_only=dry_run)).topic_errors:
            error = errors.for_code(code)
            cause = message[0] if message and message[0] else error.__name__
            if error in _REFUSALS:
                causes[name] = cause
            elif error not in (errors.NoError, errors.TopicAlreadyExistsError):
                raise _cannot_create(name, cause)
        return causes

    advice = {spec.name: in_sync | spec.advised for spec in specs}
    # Not the real thing yet: Kafka 3.3 keeps the settings of a topic that it refused, for its next creation.
    taken: dict[str, dict[str, str]] = {name: {} for name in await refused(advice, dry_run=True)}
    left_out = {}
    for key in dict.fromkeys(key for name in taken for key in advice[name]):
        trials = {name: own | {key: advice[name][key]} for name, own in taken.items() if key in advice[name]}
        if causes := await refused(trials, dry_run=True):
            left_out[key] = causes
        taken |= {name: own for name, own in trials.items() if name not in causes}
    if causes := await refused(advice | taken, dry_run=False):
        raise _cannot_create(*min(causes.items()))
    for key, causes in left_out.items():
        names, cause = ", ".join(sorted(causes)), min(causes.values())
        log.warning("the cluster refuses our %s (%s), so its own applies to %s", key, cause, names)


def _cannot_create(name: str, cause: str) -> BetastreamError:
    return BetastreamError(
        f"topic {name} is absent and cannot be created ({cause}): "
        "`betastream topics` prints what to create and the ACLs needed"
    )
