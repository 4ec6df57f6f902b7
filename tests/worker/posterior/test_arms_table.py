"""The Faust table holds each arm's alpha and beta, and its changelog alone brings them back."""

import asyncio

from betastream.kafka.admin.topics import TALLY_PARTITIONS, Topics
from betastream.kafka.connect.cluster import Cluster
from betastream.worker.posterior.faust_app import arms_table, make_app, tallies_topic
from tests.support import send, wait_for
from tests.worker.steps import arm_of, assigned, empty_topic, outcome


async def restored_table(cluster, topics):
    app = make_app(cluster, topics, TALLY_PARTITIONS)
    table, arrivals = arms_table(app, topics, TALLY_PARTITIONS), []

    @app.agent(tallies_topic(app, topics, TALLY_PARTITIONS))
    async def listen(stream):
        async for tally in stream:
            arrivals.append(tally)

    try:
        async with asyncio.timeout(60):
            await app.start()
            await app.tables.recovery.completed.wait()
        assert not arrivals
        return dict(table)
    finally:
        await app.stop()


def test_alpha_and_beta_are_restored_with_no_tallies_arriving(brokers, name, start_worker):
    worker, topics = start_worker(), Topics(name)
    send(brokers, topics.assignments, map(assigned, range(11)))
    send(brokers, topics.outcomes, [outcome(unit, success=unit == 0) for unit in range(11)])
    wait_for(lambda: (arm_of(worker).get("alpha"), arm_of(worker).get("beta")) == (2, 11))
    assert worker.stop() == 0
    empty_topic(brokers, topics.tallies)

    table = asyncio.run(restored_table(Cluster(brokers), topics))
    assert table["e"]["metrics"] == {"default": {"a": {"alpha": 2, "beta": 11}}}
