"""When the join reports, and on how much."""

from betastream.worker.join.schedule import ReportSchedule
from betastream.worker.pacing import Pacing, Share

PACING = Pacing(
    heartbeat_s=10,
    quiet_s=2,
    settling_s=2,
    reports=Share(0.5, burst_s=1, longest_wait_s=1_000),
    reports_behind=Share(0.1, burst_s=1, longest_wait_s=1_000),
    reports_of_busiest=Share(0.1, burst_s=1),
    busiest=7,
)


def next_round(schedule, now, has_news=True, is_asked=False, is_behind=False):
    return schedule.next_round(now, has_news, is_asked, is_behind)


def test_with_no_news_there_is_only_a_heartbeat():
    schedule = ReportSchedule(PACING)
    assert [now for now in range(30) if next_round(schedule, now, has_news=False)] == [0, 11, 22]
    assert next_round(schedule, 30) and next_round(schedule, 30, has_news=False, is_asked=True)


def test_after_a_dear_report_only_the_busiest_go_until_it_is_paid_for():
    schedule = ReportSchedule(PACING)
    next_round(schedule, 0).allowance.spend(6)
    partial = next_round(schedule, 1)
    assert partial.most == 7
    partial.allowance.spend(6)
    assert next_round(schedule, 2) is None
    assert next_round(schedule, 11).most is None


def test_a_request_to_resend_waits_for_a_full_report_and_the_last_report_for_nothing():
    schedule = ReportSchedule(PACING)
    next_round(schedule, 0).allowance.spend(6)
    assert schedule.last_round.most is None
    assert next_round(schedule, 1, is_asked=True) is None
    assert next_round(schedule, 11, is_asked=True).most is None


def test_a_backlog_leaves_reports_less_time_until_a_moment_after_its_end():
    schedule = ReportSchedule(PACING)
    next_round(schedule, 0, is_behind=True).allowance.spend(6)
    assert next_round(schedule, 20, is_behind=True).most == 7
    assert [next_round(schedule, now).most for now in (21, 22)] == [7, None]


def test_a_backlog_does_not_hold_up_the_answer_to_a_request_to_resend():
    schedule = ReportSchedule(PACING)
    next_round(schedule, 0, is_behind=True).allowance.spend(6)
    assert next_round(schedule, 1, is_asked=True, is_behind=True).most is None
    assert next_round(schedule, 2, is_behind=True).most == 7


def test_it_is_quiet_a_moment_after_the_last_facts():
    schedule = ReportSchedule(PACING)
    schedule.note_facts(5)
    assert [schedule.is_quiet(now) for now in (6, 8)] == [False, True]
