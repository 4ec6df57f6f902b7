from betastream.doctor.joining import Event, join
from betastream.model.facts import OUTCOME, SUCCESS

WON = OUTCOME | SUCCESS


def test_an_enrolment_from_before_the_sampled_outcomes_gives_no_delay():
    old, new = Event(0, 1, 0, "e", ""), Event(0, 2, 0, "e", "")
    written_ms = {old: 10, new: 20, Event(900, 1, WON, "", "m"): 30, Event(5, 2, WON, "", "m"): 30}
    joined = join(written_ms, since_ms=20)
    assert (joined.matched, joined.answered, len(joined.enrolled_ms)) == (2, 1, 1)
    assert joined.answers["e", "m"].delays_ms == {2: 5}


def test_only_an_outcome_that_names_its_experiment_may_precede_the_assignment():
    enrolments = [Event(100_000, unit, 0, "e", "") for unit in (1, 2, 3)]
    outcomes = [Event(99_000, 1, WON, "e", "m"), Event(0, 2, WON, "e", "m"), Event(99_000, 3, WON, "", "m")]
    joined = join(dict.fromkeys(enrolments + outcomes, 0), since_ms=None)
    assert (joined.answered, joined.early, sorted(joined.leads_ms)) == (1, 2, [1_000, 100_000])
