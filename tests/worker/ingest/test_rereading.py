"""Where the inputs are read from, and when they are read again."""

import asyncio

import pytest
from aiokafka import TopicPartition
from click.testing import CliRunner

from betastream.cli import main
from betastream.decode.names import Names
from betastream.definitions.model import DAY_MS, Definitions
from betastream.definitions.reader import parse_definitions
from betastream.worker.cluster.control import Control
from betastream.worker.ingest.bookmarks import (
    DOUBT_MS,
    Bookmark,
    Reread,
    Sources,
    is_in_doubt,
    resume_at,
    stamp_of,
)
from load.chaos.events import blind_sources
from tests.support import get_snapshot, send, wait_for
from tests.worker.steps import arm_of, assigned, expire, metric, outcome

MARK = Bookmark("t", 0, offset=100, partitions=1, mapping="old", reread=-1)


@pytest.mark.parametrize(
    ("bookmark", "committed", "start", "is_added", "expected"),
    [
        pytest.param(None, None, 30, False, 30, id="a first start"),
        pytest.param(None, 70, 30, False, 70, id="an upgrade, with only the group's offset"),
        pytest.param(None, None, 30, True, 0, id="a new partition that lost records unread"),
        pytest.param(MARK, 100, 30, False, 100, id="a restart"),
        pytest.param(MARK, 0, 30, False, 30, id="a rewind"),
        pytest.param(MARK, 500, 30, False, 100, id="a skip"),
        pytest.param(MARK, None, 0, False, 0, id="expired offsets, or a topic created again"),
        pytest.param(MARK, None, 190, False, 100, id="expired offsets and input"),
    ],
)
def test_where_reading_resumes(bookmark, committed, start, is_added, expected):
    assert resume_at(bookmark, committed, start, is_added) == expected


def test_a_plain_edit_applies_to_new_records_only():
    edited = MARK.under("new", 100, in_doubt=True).under("new", 900, in_doubt=True)
    assert not edited.mixed
    assert not edited.under("new", 950, in_doubt=False).under("newer", 990, in_doubt=True).mixed


@pytest.mark.parametrize("last", ["old", "new"])
def test_what_was_read_under_short_lived_sources_is_to_be_read_again(last):
    mark = MARK.under("half-written", 100, in_doubt=True).under(last, 600, in_doubt=True)
    assert (mark.mixed, mark.doubted_from) == (True, 100)
    assert mark.under(last, 700, in_doubt=False) == mark


def test_a_worker_that_is_last_to_get_an_edit_goes_back_to_when_the_first_got_it():
    mark = MARK.under("old", 100, in_doubt=False).under("old", 200, in_doubt=True).under("new", 600, True)
    assert (mark.mixed, mark.doubted_from) == (True, 200)


def test_a_request_that_outruns_its_edit_is_carried_out_again():
    mark = MARK.asked_back(10, request=7).under("old", 10, in_doubt=True).under("new", 100, in_doubt=True)
    assert (mark.mixed, mark.doubted_from) == (True, 10)
    assert is_in_doubt(Sources("", [], 0), [Reread(0, DAY_MS)], DAY_MS + DOUBT_MS - 1)
    assert not is_in_doubt(Sources("", [], 0), [Reread(0, DAY_MS)], DAY_MS + DOUBT_MS)


def test_records_that_were_read_before_the_time_asked_for_are_not_missed():
    mark = MARK.at(100, DAY_MS).at(150, DAY_MS + 1).at(150, 2 * DAY_MS).at(151, 9 * DAY_MS)
    assert mark.had_passed(150, 8 * DAY_MS)
    assert not mark.had_passed(150, 2 * DAY_MS) and not mark.had_passed(151, 8 * DAY_MS)


def test_sources_have_one_stamp_however_they_are_laid_out():
    def stamp(where):
        return stamp_of(parse_definitions(blind_sources("t").replace('"never sent"', where)).sources)

    assert stamp('["a", "b", "c"]') == stamp('["c", "a", "b"]') != stamp('["a", "b"]')


def test_a_loss_marks_the_experiments_heard_of_within_a_day_for_every_later_worker():
    topic, names = [], Names(Definitions())

    class Loopback:
        async def send(self, _, value, *__):
            topic.append(bytes(value))
            control.take(topic[-1], len(topic) - 1)
            return asyncio.sleep(0)

        async def end_offsets(self, _):
            return {None: len(topic)}

    async def story():
        names.admit("before", [])
        await control.lose(10 * DAY_MS, Loopback())
        for experiment, time_ms in ("soon after", 10 * DAY_MS + 1), ("long after", 12 * DAY_MS):
            names.admit(experiment, [])
            await asyncio.gather(*await control.share_names(time_ms))

    control = Control("control", Loopback(), names)
    asyncio.run(story())
    later = Names(Definitions())
    for offset, record in enumerate(topic):
        Control("control", None, later).take(record, offset)
    assert [later.incomplete(name) for name in ("before", "soon after", "long after")] == [True, True, False]


def reread(brokers, name, since):
    return CliRunner().invoke(main, ["reread", "--brokers", brokers, "--name", name, "--since", since])


def test_reread_counts_what_old_sources_skipped_and_says_when_it_cannot(brokers, name, start_worker):
    worker, outcomes = start_worker(blind_sources(f"{name}.outcomes"), "--shards", "1"), f"{name}.outcomes"
    send(brokers, f"{name}.assignments", map(assigned, range(60)))
    for day, units in enumerate((range(10), range(10, 30), range(30, 60)), 1):
        send(brokers, outcomes, map(outcome, units), partition=0, timestamp_ms=day * DAY_MS)
    wait_for(lambda: metric(worker, "events_total", fate="skipped") == 60)
    expire(brokers, {TopicPartition(outcomes, 0): 10})
    worker.config.write_text("")
    wait_for(lambda: "edited definitions" in worker.log.read_text())

    assert reread(brokers, name, "1970-01-04").exit_code == 0
    wait_for(lambda: arm_of(worker).get("successes") == 30)
    assert (arm_of(worker)["units"], get_snapshot(worker, "e")["incomplete"]) == (60, False)

    assert reread(brokers, name, "1970-01-02 00:00:00").exit_code == 0
    wait_for(lambda: arm_of(worker)["successes"] == 50 and get_snapshot(worker, "e")["incomplete"])


@pytest.mark.parametrize(
    ("since", "complaint"),
    [("soon", "expected a time"), ("2999-01-01", "not come yet"), ("2h", "check --name")],
)
def test_a_mistaken_reread_is_refused(brokers, name, since, complaint):
    result = reread(brokers, name, since)
    assert result.exit_code and complaint in result.output
