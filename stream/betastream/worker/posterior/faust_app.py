"""The Faust application, with every setting that differs from Faust's own and the reason for it."""

import asyncio
import tempfile
from typing import Any

import faust
from faust import auth

from betastream.kafka.admin.topics import Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.model import limits
from betastream.worker.cluster.group import HEARTBEAT_S, SESSION_S


def make_app(cluster: Cluster, topics: Topics, partitions: int) -> faust.App:
    return faust.App(
        topics.posterior_group,
        loop=asyncio.get_running_loop(),
        broker=[f"kafka://{broker}" for broker in cluster.brokers.split(",")],
        broker_credentials=_credentials(cluster.connection),
        broker_client_id="betastream",
        # Otherwise bare variables such as BROKER_URL would override these arguments.
        env_prefix="BETASTREAM_FAUST_",
        # Its web server would show the table to anyone, and we create and check the topics ourselves.
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        topic_partitions=partitions,
        store="memory://",
        key_serializer="json",
        # It insists on folders, though a store in memory writes nothing.
        datadir=tempfile.gettempdir(),
        tabledir=tempfile.gettempdir(),
        table_standby_replicas=0,
        # Old tallies are of no use, since a new owner asks the shards for whole ones. So no offsets are
        # committed: Faust's stop at the first record that a rebalance drops, and all after it is read again.
        consumer_auto_offset_reset="latest",
        stream_wait_empty=False,
        stream_recovery_delay=0,
        broker_session_timeout=SESSION_S,
        broker_rebalance_timeout=SESSION_S,
        broker_heartbeat_interval=HEARTBEAT_S,
        broker_request_timeout=3 * SESSION_S,
        producer_request_timeout=3 * SESSION_S,
        producer_max_request_size=limits.SNAPSHOT_BYTES,
        producer_acks=-1,
    )


def _credentials(options: dict[str, Any]) -> Any:
    tls = options["ssl_context"]
    match options.get("sasl_mechanism"):
        case None:
            return tls and auth.SSLCredentials(tls)
        case "OAUTHBEARER":
            return auth.OAuthCredentials(oauth_cb=options["sasl_oauth_token_provider"], ssl_context=tls)
        case mechanism:
            username, password = options["sasl_plain_username"], options["sasl_plain_password"]
            return auth.SASLCredentials(
                username=username, password=password, mechanism=mechanism, ssl_context=tls
            )


def tallies_topic(app: faust.App, topics: Topics, partitions: int) -> Any:
    return app.topic(
        topics.tallies, partitions=partitions, value_serializer="raw", acks=False, allow_empty=True
    )


def arms_table(app: faust.App, topics: Topics, partitions: int) -> Any:
    """Keyed by experiment. A value holds each arm's alpha and beta for each metric, and the weights."""
    changelog = app.topic(topics.arms, partitions=partitions, acks=False, allow_empty=True, maxsize=4_096)
    return app.Table("arms", partitions=partitions, changelog_topic=changelog)
