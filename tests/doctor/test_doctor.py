from betastream.doctor.joining import Event, join
from betastream.model.facts import ERASED, OUTCOME, SUCCESS, WITHDRAWN

WON = OUTCOME | SUCCESS


def test_an_enrolment_from_before_the_sampled_outcomes_gives_no_delay():
    old, new = Event(0, 1, 0, "e", ""), Event(0, 2, 0, "e", "")
    written_ms = {old: 10, new: 20, Event(900, 1, WON, "", "m"): 30, Event(5, 2, WON, "", "m"): 30}
    joined = join(written_ms, set(), since_ms=20)
    assert (joined.matched, joined.answered, len(joined.enrolled_ms)) == (2, 1, 1)
    assert joined.answers["e", "m"].delays_ms == {2: 5}


def test_only_an_outcome_that_names_its_experiment_may_precede_the_assignment():
    enrolments = [Event(100_000, unit, 0, "e", "") for unit in (1, 2, 3)]
    outcomes = [Event(99_000, 1, WON, "e", "m"), Event(0, 2, WON, "e", "m"), Event(99_000, 3, WON, "", "m")]
    joined = join(dict.fromkeys(enrolments + outcomes, 0), set(), since_ms=None)
    assert (joined.answered, joined.early, sorted(joined.leads_ms)) == (1, 2, [1_000, 100_000])


def test_an_outcome_matches_over_one_link_unless_its_id_is_shared_or_erased():
    visitor, account, phone, till, gone, guest = range(1, 7)
    links = {(visitor, account), (account, phone), (gone, visitor), (till, visitor)}
    links |= {(till, other) for other in range(100, 200)}
    events = [Event(0, visitor, 0, "e", ""), Event(0, gone, WITHDRAWN | ERASED, "", "")]
    events += [Event(5, unit, WON, "", "m") for unit in (account, phone, till, gone)]
    events += [Event(5, guest, WON, "", "m", same_as) for same_as in (visitor, account)]
    joined = join(dict.fromkeys(events, 0), links, since_ms=None)
    assert (joined.outcomes, joined.matched, joined.through_links) == (5, 3, 2)
    assert (joined.answered, joined.links, joined.shared_ids) == (1, 103, 1)
