"""The dashboard and the report, in headless Chromium."""

import os
import re
import subprocess
import sys
from pathlib import Path

import orjson
import pytest
from playwright.sync_api import expect
from scipy import stats

from betastream.definitions.reader import parse_definitions
from betastream.engine import Engine
from betastream.model.digest import summary
from betastream.model.instants import iso
from tests.web.pages import PHONE, card, fits
from tests.web.samples import CONVERSIONS, HOUR_MS, first_release, fresh, judged, now_ms, snapshots

RATES = {"blue": 0.6, "control": 0.1, "green": 0.2}
HOSTILE = "</script><script>alert(1)</script>/../🎉"
HOSTILE_ARMS = {"<img src=x onerror=alert(1)>": 0.3, "__proto__": 0.2, "W" * 256: 0.25}


def test_from_no_data_to_a_winner_then_stale_then_cut_off_then_back(site, page):
    hours = snapshots(RATES, CONVERSIONS, steps=6, groups=["north", "south"])
    page.goto(site.url)
    expect(page.locator(".empty")).to_contain_text(f"assignment to {site.topics.assignments}")

    site.publish(fresh(hours[0]))
    page.get_by_role("link", name="checkout").click()
    expect(card(page, "Verdict")).to_contain_text("No winner yet")
    expect(page.locator(".top")).to_contain_text("Live")
    curve = page.locator(".posteriors .canvas .line").first
    wide = curve.get_attribute("d")

    site.publish(fresh(hours[-1]))
    expect(card(page, "Verdict")).to_contain_text("blue wins")
    expect(curve).not_to_have_attribute("d", wide)
    expect(card(page, "Arms").locator("thead")).to_contain_text(re.compile("Settled rate.*Live rate"))
    expect(card(page, "Checks")).to_contain_text(hours[-1]["checks"]["sample_ratio"]["message"])
    expect(card(page, "Groups")).to_contain_text("north")

    site.publish(hours[-1] | {"as_of": iso(now_ms() - HOUR_MS)})
    expect(page.get_by_role("alert")).to_contain_text("Stale data")
    site.server.kill()
    expect(page.get_by_role("alert")).to_contain_text("Connection lost")
    expect(card(page, "Verdict")).to_contain_text("blue wins")
    site.start()
    site.publish(fresh(hours[-1]))
    expect(page.get_by_role("alert")).to_have_count(0)


def test_the_commands_on_the_empty_page_work_as_pasted(site, page):
    page.goto(site.url)
    expect(page.locator("pre")).to_have_count(3)
    send, doctor, _ = page.locator("pre").all_inner_texts()
    for topic in (site.topics.assignments, site.topics.outcomes):
        site.create_topic(topic)
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    script = f"{send} && {doctor} --json"
    done = subprocess.run(["sh", "-c", script], env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [topic["records"] for topic in orjson.loads(done.stdout)["topics"]] == [1, 1]


def test_history_is_drawn_and_gives_the_weights_at_a_past_time(site, page):
    hours = snapshots({"a": 0.3, "b": 0.31})
    site.record(hours)
    site.publish(hours[-1])
    page.goto(f"{site.url}/#experiment=checkout")

    expect(card(page, "Over time").locator(".canvas .line")).to_have_count(3 * 2)
    page.get_by_role("img", name="Weight over time").hover(position={"x": 5, "y": 50})
    expect(page.locator(".readout")).to_contain_text(f"{hours[0]['arms'][0]['weight']:.1%}")
    page.get_by_label("Weights in force at").fill(iso(now_ms() - 3 * HOUR_MS // 2)[:16])
    expect(page.locator("output")).to_contain_text(f"{hours[1]['arms'][0]['weight']:.1%}")
    ahead = iso(now_ms() + HOUR_MS)
    page.get_by_label("Weights in force at").fill(ahead[:16])
    expect(page.locator("output")).to_have_text("That time has not come yet.")
    assert "future" in site.get("/api/weights", experiment="checkout", at=ahead).json()["error"]


def test_five_thousand_experiments_are_searched_with_one_page_in_the_browser(site, page):
    (snapshot,) = snapshots(RATES, steps=1, units=20)
    hostile = snapshots(HOSTILE_ARMS, experiment=HOSTILE, steps=1)[0]
    site.publish(*(snapshot | {"experiment": f"promo-{number}"} for number in range(4_999)), hostile)
    page.goto(site.url)
    expect(page.get_by_role("heading")).to_contain_text("5,000")
    expect(page.locator("tbody tr")).to_have_count(50)
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".pages")).to_contain_text(re.compile("51.100 of 5,000"))

    page.get_by_role("searchbox").fill("PROMO-4998")
    expect(page.locator("tbody a")).to_have_text(["promo-4998"])
    page.get_by_role("searchbox").fill("🎉")
    page.get_by_role("link", name=HOSTILE).click()
    page.reload()
    expect(page.locator("h1 .name")).to_have_text(HOSTILE)


def test_a_winner_has_its_anytime_lift_and_every_arm_its_standing(page, show):
    snapshot = judged(first_release(), {"control": "beaten", "green": "harmful"}, beats_control=["blue"])
    blue, _, green = snapshot["metrics"]["default"]["arms"]
    blue["lift"]["anytime_interval"], green["lift"] = [0.25, 9], None
    snapshot["groups"]["arms"][0]["lift"] = [{"relative": 0.5, "interval": [-0.1, 0.9]}, None]
    page.set_viewport_size(PHONE)
    show(snapshot)
    expect(card(page, "Verdict")).to_contain_text("Shown to beat the control: blue.")
    expect(card(page, "Lift over control")).to_contain_text("Anytime 95% interval +25% to +900%")
    expect(card(page, "Arms").locator(".badge")).to_have_text(["Beats control", "Beaten", "Harmful"])
    expect(card(page, "Groups").locator("tr", has_text="north")).to_contain_text("+50% (\u221210% to +90%)")
    assert fits(page)

    blue["lift"]["anytime_interval"] = None
    show(snapshot)
    expect(card(page, "Lift over control")).to_contain_text("not yet bounded")
    show(first_release())
    expect(card(page, "Lift over control")).to_contain_text("blue, settled. 95% interval +")


def test_each_ending_is_named_and_neither_a_retired_arm_nor_a_tie_leads(site, page):
    old = fresh(first_release())
    site.publish(judged(old, {"blue": "retired"}, state="undecided", units_to_go=12_000) | {"founded": 1})
    page.goto(f"{site.url}/#experiment=checkout")
    expect(card(page, "Verdict")).to_contain_text("About 12K units to go")
    expect(card(page, "Leader")).not_to_contain_text("blue")

    rebuilt = judged(old, state="inconclusive") | {"founded": 2, "version": 0, "live": None}
    rebuilt["metrics"]["default"]["message"] = "Only successes are sent."
    for row in rebuilt["metrics"]["default"]["arms"]:
        row.update(p_best=1 / 3, lift=None)
    site.publish(rebuilt)
    expect(card(page, "Verdict")).to_contain_text("Inconclusive")
    expect(card(page, "Leader")).to_contain_text("Nothing separates")
    expect(page.get_by_role("alert")).to_contain_text("Only successes are sent.")

    site.publish(judged(rebuilt, state="equivalent"))
    page.goto(site.url)
    expect(page.locator("[data-label=Verdict]")).to_have_text("Equivalent")


def test_hostile_names_stay_text_and_fit_a_phone(page, show):
    page.set_viewport_size(PHONE)
    show(snapshots(HOSTILE_ARMS, experiment=HOSTILE, groups=["<b>x"])[-1])
    expect(page.locator("h1")).to_have_text(HOSTILE)
    expect(card(page, "Arms").locator("tbody th")).to_have_text(sorted(HOSTILE_ARMS))
    assert page.locator("main img, main script").count() == 0
    assert fits(page)


def test_of_fifty_arms_six_stand_out_without_colour_and_any_can_be_picked(page, show):
    show(snapshots({f"arm-{n:02}": 0.1 + n / 200 for n in range(50)}, units=3_000, steps=2)[-1])
    keys = page.locator(".posteriors button .key")
    assert len(set(keys.locator(".marker").evaluate_all("all => all.map(e => e.getAttribute('d'))"))) == 6
    assert (
        len(
            set(
                keys.locator(".line").evaluate_all("all => all.map(e => getComputedStyle(e).strokeDasharray)")
            )
        )
        == 6
    )

    page.get_by_role("button", name="Show all 50 arms").click()
    card(page, "Arms").get_by_role("button", name="arm-00").click()
    expect(page.locator(".answers")).to_contain_text("arm-00")
    assert fits(page)


def test_a_rate_of_a_tenth_of_a_percent_sets_the_scale_beside_an_arm_with_no_data(page, show):
    config = '[experiments.checkout]\narms = ["a", "b", "unused"]'
    show(snapshots({"a": 0.001, "b": 0.0012}, config, units=60_000, steps=1)[0])
    ticks = [float(text[:-1]) for text in page.locator(".posteriors .tick").all_text_contents()]
    assert len(set(ticks)) >= 4 and max(ticks) < 0.3
    expect(card(page, "Leader")).not_to_contain_text("unused")


def test_pending_successes_make_a_leader_only_through_the_live_posterior(page, show):
    (snapshot,) = snapshots(RATES, CONVERSIONS, steps=1)
    assert summary(snapshot)["leader"]["arm"] == "blue"

    too_young = snapshot | {"live": None}
    assert summary(too_young)["leader"] is None
    show(too_young)
    expect(card(page, "Leader")).to_contain_text("None yet")


def test_the_chance_of_a_range_is_bayess_own_and_a_bad_range_is_explained(page, show):
    # Bayes's lottery: one prize and ten blanks.
    config = '[experiments.checkout]\narms = ["lottery"]\nprior = [2, 11]\nmissing = "failure"'
    (snapshot,) = snapshots({"lottery": 0.5}, config, units=1, steps=1)
    show(snapshot | {"live": None})
    page.locator(".range input").first.fill("8.33333")
    page.locator(".range input").last.fill("10")
    expect(page.locator(".answers b")).to_have_text("7.7%")
    page.locator(".range input").first.fill("11")
    expect(page.get_by_role("alert")).to_contain_text("the lower first")


def test_the_pages_beta_agrees_with_scipy_from_no_data_to_billions(page, show):
    show(snapshots(RATES, steps=1)[0])
    shapes = [(1, 1), (0.5, 0.5), (0.01, 3), (2, 11), (600, 600), (100, 99_900), (5e7, 9.5e8), (3e9, 2)]
    cases = [(a, b, float(stats.beta.ppf(q, a, b))) for a, b in shapes for q in (0.1, 0.5, 0.99)]
    script = """async (cases) => {
        const { cdf, density } = await import("beta.js");
        return cases.map(([alpha, beta, x]) => [cdf({ alpha, beta }, x), density({ alpha, beta }, x)]);
    }"""
    for (a, b, x), found in zip(cases, page.evaluate(script, cases), strict=True):
        assert found == pytest.approx([stats.beta.cdf(x, a, b), stats.beta.pdf(x, a, b)], rel=1e-5)


def test_another_metric_can_be_shown_and_an_experiment_with_no_arms_says_so(page, show):
    config = (
        '[experiments.checkout]\nprimary = "default"\n[experiments.checkout.metrics.refund]\nbetter = "lower"'
    )
    (snapshot,) = snapshots(RATES, config, steps=1)
    show(snapshot, *Engine(parse_definitions("[experiments.empty]")).snapshots())
    expect(page.locator("article").last).to_contain_text("No arms yet")
    expect(card(page, "Leader")).to_contain_text("blue")

    page.get_by_label("Metric").select_option("refund")
    expect(card(page, "Leader")).to_contain_text("None yet")
    expect(page.locator(".aside")).to_contain_text("primary metric, default")


def test_the_theme_follows_the_system_until_it_is_switched(page, show):
    page.emulate_media(color_scheme="dark")
    show(snapshots(RATES, steps=1)[0])
    expect(page.locator("body")).to_have_css("background-color", "rgb(11, 14, 20)")
    page.get_by_role("button", name="Switch between light and dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(244, 245, 248)")


def test_ticks_are_round_distinct_and_few_enough_at_any_scale(page, show):
    show(snapshots(RATES, steps=1)[0])
    script = """async ([ranges, spans]) => {
        const { scaleLinear, scaleTime } = await import("d3.js");
        const { rateTicks, roundRates, timeTicks } = await import("scale.js");
        const start = Date.UTC(2026, 0, 5, 10, 7);
        return [
            ranges.map((range) => [roundRates(range), rateTicks(scaleLinear(roundRates(range), [0, 1]), 6)]),
            spans.map((span) => timeTicks(scaleTime([start, start + span], [0, 1]), 6).map((t) => t.label)),
        ];
    }"""
    ranges = [[0, 0], [1, 1], [0, 1], [0.5, 0.5], [0.00011, 0.00013], [0.083, 0.131], [0.9991, 0.9999]]
    spans = [2_000, 3 * HOUR_MS, 96 * HOUR_MS, 9_000 * HOUR_MS]
    axes, times = page.evaluate(script, [ranges, spans])
    for (low, high), ((start, end), ticks) in zip(ranges, axes, strict=True):
        assert 0 <= start <= low <= high <= end <= 1 and 2 <= len(ticks) <= 6
        shown = [float(tick["label"][:-1]) / 100 for tick in ticks]
        assert shown == pytest.approx([tick["value"] for tick in ticks], rel=1e-12)
    assert times == [
        ["10:07:00", "10:07:01", "10:07:02"],
        ["10:30", "11:00", "11:30", "12:00", "12:30", "13:00"],
        ["6 Jan", "7 Jan", "8 Jan", "9 Jan"],
        ["Apr 2026", "Jul 2026", "Oct 2026", "Jan 2027"],
    ]
