import asyncio
import time

from betastream.worker.turns import await_lull, give_way


async def chore(slices, done):
    for number in range(slices):
        time.sleep(0.002)
        done.append(number)
        await give_way()


def slices_done_by_the_lull(slices, longest_s):
    async def main():
        task = asyncio.create_task(chore(slices, done := []))
        await await_lull(longest_s)
        task.cancel()
        return len(done)

    return asyncio.run(main())


def test_a_lull_comes_only_once_a_chore_that_gives_way_has_ended():
    assert slices_done_by_the_lull(20, longest_s=600) == 20


def test_a_chore_that_goes_on_is_not_waited_for_beyond_the_bound():
    assert 0 < slices_done_by_the_lull(10**6, longest_s=0.02) < 20
