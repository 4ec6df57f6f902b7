"""Files whose people have two ids, through `replay` and `send`."""

import json

import pytest

from tests import generate
from tests.decode.test_sources import example
from tests.replay.test_replay import HEADINGS, as_csv, as_jsonl
from tests.replay.test_send import events_in, spooled  # noqa: F401

SEEN = "2026-01-05T10:00:00Z"


def segment(what, visitor, account, arm):
    ids = {"anonymousId": visitor, "userId": account}
    return {
        "seen": {"event": "Experiment Viewed", "properties": {"experiment_id": "e", "variation_id": arm}}
        | ids,
        "identify": {"type": "identify"} | ids,
        "alias": {"type": "alias", "previousId": visitor, "userId": account},
        "page": {"type": "page"} | ids,
        "order": {"event": "Order Completed"} | ids,
    }[what]


def growthbook(what, visitor, account, arm):
    names = {"seen": "Experiment Viewed", "order": "purchase"}
    return {
        "event_name": names.get(what, "Feature Evaluated"),
        "properties_json": {"experimentId": "e", "variationId": arm},
        "device_id": visitor,
        "user_id": account,
    }


def posthog(what, visitor, account, arm):
    event, properties = {
        "seen": ("$feature_flag_called", {"$feature_flag": "e", "$feature_flag_response": arm}),
        "identify": ("$identify", {"$anon_distinct_id": visitor}),
        "alias": ("$create_alias", {"alias": visitor}),
        "page": ("$merge_dangerously", {"alias": visitor}),
        "order": ("purchase", {"$anon_distinct_id": account and visitor, "alias": "b0"}),
    }[what]
    return {"event": event, "team_id": 1, "distinct_id": account or visitor, "properties": properties}


@pytest.mark.parametrize(
    ("tool", "spell"), [("Segment", segment), ("GrowthBook", growthbook), ("PostHog", posthog)]
)
def test_the_manuals_examples_count_an_order_however_its_buyer_logged_in(replay, write, tool, spell):
    """In arm a everyone who buys is a guest, and in arm b nobody is."""
    events = [spell("seen", f"{arm}{number}", None, arm) for arm in "ab" for number in range(10)]
    events += [spell("order", f"a{number}", None, None) for number in range(1, 6)]
    events += [spell("order", "b1", "account-1", None), spell("identify", "b9", "account-9", None)]
    for number, login in enumerate(["identify", "alias", "page", "identify"], 2):
        visitor = "undefined" if number == 5 else None
        events.insert(0, spell("order", visitor, f"account-{number}", None))
        events.append(spell(login, f"b{number}", f"account-{number}", None))
    if tool != "GrowthBook":  # whose plugin sends no time
        events = [event | {"timestamp": SEEN} for event in events]
    config = example(tool)[0]
    run = replay("--config", write("c.toml", config), "--events", write("t.jsonl", events))
    assert (run.status, run.by_arm("successes", "failures")) == (0, {"a": (5, 5), "b": (5, 5)}), run.err
    assert "match no" not in run.err

    run = replay("--config", write("c.toml", config + "same_as = []"), "--events", "t.jsonl")
    assert run.by_arm("successes")["b"] <= (1,)


def test_a_posthog_purchase_counts_for_the_visitor_who_was_identified(replay, write):
    def event(name, unit, minute, team=1, **properties):
        time = f"2026-01-05 10:{minute:02}:00.000"
        return {
            "event": name,
            "distinct_id": unit,
            "team_id": team,
            "properties": json.dumps(properties),
            "timestamp": time,
        }

    def called(unit, response, team=1):
        flag = {"$feature_flag": "checkout", "$feature_flag_response": response}
        return event("$feature_flag_called", unit, 0, team, **flag)

    events = [
        called("v1", "blue"),
        event("$identify", "account-1", 5, **{"$anon_distinct_id": "v1"}),
        event("purchase", "account-1", 10),
        *(called("v2", "control"), called("v3", "holdout-12"), called("v4", "control", team=2)),
    ]
    run = replay("--config", write("c.toml", example("PostHog")[0]), "--events", write("t.jsonl", events))
    assert (run.status, run.by_arm("successes", "failures")) == (0, {"blue": (1, 0), "control": (0, 1)})


@pytest.mark.parametrize("spell", [as_jsonl, as_csv])
@pytest.mark.parametrize("seed", range(5))
def test_files_with_links_and_erasures_count_as_the_reference_does(spooled, replay, write, seed, spell):  # noqa: F811
    scenario = generate.with_links(
        generate.scenario(seed, record_times=False).until_as_of(), seed, hubs=seed < 2
    )
    scenario.as_of_ms = max(scenario.as_of_ms, generate.START_MS)
    files = [
        f"--{kind}={write(kind, spell(getattr(scenario, kind), [*headings, 'same_as', 'erase']))}"
        for kind, headings in HEADINGS.items()
    ]
    for each in (files, spooled(*files)):
        run = replay(*each, "--config", write("c.toml", scenario.config), "--as-of", scenario.as_of_ms)
        assert (run.status, run.counts) == (0, scenario.counts()), run.err


def test_a_tables_outcome_is_also_its_second_ids_unless_it_is_overruled(table):
    rows = "unit,login,arm,success\nphone,ann,a,1\nlaptop,ann,b,\ntab,bob,a,1\ntab,bob,a,0\n"
    rows += "desk,bob,b,\nbox,NA,b,\n"
    run = table(rows, "--same-as-column=login", "--repeats=last")
    assert run.by_arm("successes", "failures", "missing") == {"a": (1, 1, 0), "b": (1, 1, 1)}
    assert "6 rows: 6 accepted" in run.err


def test_links_may_be_in_a_file_of_their_own_and_need_no_time(spooled, replay, write):  # noqa: F811
    files = [
        "--assignments="
        + write("a.csv", f"unit,arm,timestamp,withdrawn,erase\nv,a,{SEEN},,\nw,a,{SEEN},,\nw,,,1,1\n"),
        "--outcomes=" + write("o.csv", "unit,success\n7,1\n"),
        "--links=" + write("l.csv", "unit,same_as\nv,7.0\nw,7\nx,\n"),
        "--experiment=e",
    ]
    for each in (files, sent := spooled(*files)):
        run = replay(*each)
        assert (run.status, run.by_arm("units", "successes", "late")) == (0, {"a": (1, 1, 0)}), run.err
    assert [event["timestamp"] for event in events_in(sent[1])] == ["2026-01-05T10:00:00.000Z"]
