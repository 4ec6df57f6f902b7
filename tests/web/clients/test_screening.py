import asyncio
import random

import pytest

from betastream.web.clients.screening import Screen

EVENTS = {
    b'{"unit":"u","success":true,"experiment":"e","arm":"a"}': None,
    b'{"unit":"u",\n"success":0,"experiment":"e","arm":"a"}': None,
    b'{"success":true,"experiment":"e","arm":"a"}': "missing_field",
    b'{"unit":"guest","success":true,"experiment":"e","arm":"a"}': "placeholder_id",
    b"[1]": "malformed",
}


@pytest.mark.parametrize("seed", range(8))
def test_batches_that_come_together_each_get_their_own_faults_even_if_one_is_given_up(seed):
    rng, screen = random.Random(seed), Screen()
    usual = rng.sample(list(EVENTS), rng.randint(1, len(EVENTS)))
    batches = [
        {kind: rng.choices(usual, k=rng.choice([0, 1, 40, 1_500])) for kind in ("assignment", "outcome")}
        for _ in range(6)
    ]

    async def judge_all():
        first, *others = (asyncio.create_task(screen.judge(batch)) for batch in batches)
        await asyncio.sleep(0)
        first.cancel()
        return await asyncio.gather(*others)

    for batch, found in zip(batches[1:], asyncio.run(judge_all()), strict=True):
        for kind, values in batch.items():
            reasons = {at: reason for at, (reason, _) in found[kind].items()}
            assert reasons == {at: EVENTS[value] for at, value in enumerate(values) if EVENTS[value]}
