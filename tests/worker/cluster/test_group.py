"""A consumer that will not close does not hold up a stop."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from betastream.worker.cluster.group import left_in_time


@asynccontextmanager
async def never_closing():
    yield "consumer"
    await asyncio.Event().wait()


def test_only_the_closing_is_cut_short(caplog):
    async def stage():
        async with left_in_time(never_closing(), 0.01) as consumer:
            await asyncio.sleep(0.05)
            return consumer

    assert asyncio.run(stage()) == "consumer"
    assert "did not close" in caplog.text


def test_a_timeout_of_the_stage_itself_is_not_hidden():
    async def stage():
        async with left_in_time(never_closing(), 0.01):
            raise TimeoutError

    with pytest.raises(TimeoutError):
        asyncio.run(stage())
