"""That a report gives all the figures, and gives them truly, on a screen and on paper."""

import re

import orjson
import pytest
from playwright.sync_api import expect

from betastream.render import terminal
from tests.web.pages import PHONE, card, cells, fits
from tests.web.samples import CONVERSIONS, HOUR_MS, first_release, judged, snapshots

RATES = {"blue": 0.21, "control": 0.19, "green": 0.2}
# What the page holds while the browser lays out its pages, when no test can look at it.
WATCH_PRINTING = """matchMedia("print").addEventListener("change", ({ matches }) => {
    if (matches) window.printed = document.body.cloneNode(true);
})"""


@pytest.fixture(scope="module")
def wide():
    """Twelve arms, twelve groups and units with none, and a second metric."""
    rates = {f"arm-{number:02}": 0.1 + number / 50 for number in range(12)}
    groups = [None, *(f"site-{number:02}" for number in range(12))]
    config = '[experiments.checkout]\ncontrol = "arm-00"'
    (snapshot,) = snapshots(rates, config, units=6_000, steps=1, groups=groups)
    snapshot["metrics"]["refund"] = snapshot["metrics"]["default"]
    return snapshot


def test_printing_gives_every_experiment_metric_arm_and_group(page, show, wide):
    show(wide, *(first_release() | {"experiment": f"exp-{number}"} for number in range(11, 0, -1)))
    page.evaluate(WATCH_PRINTING)
    page.pdf()

    def printed(selector):
        return page.evaluate("s => [...printed.querySelectorAll(s)].map(e => e.textContent)", selector)

    arms = [arm["arm"] for arm in wide["arms"]]
    assert printed("h1") == ["checkout", *(f"exp-{number}" for number in range(1, 12))]
    assert sorted(printed("article:first-child .arms .name")) == sorted(arms * 2)
    assert printed("article:first-child .groups thead .name") == arms
    assert set(printed("article:first-child .groups tbody .name")) == set(wide["groups"]["names"])
    assert len(printed(".posteriors .canvas > svg")) == 13
    expect(page.locator("article")).to_have_count(10)


def test_paper_is_light_and_holds_every_curve_whatever_the_window_was(page, show):
    page.set_viewport_size({"width": 1920, "height": 1080})
    show(orjson.loads(orjson.dumps(first_release()).replace(b"blue", b"blue_" * 12)))
    page.get_by_role("button", name="Switch between light and dark").click()
    page.emulate_media(media="print", color_scheme="dark")
    page.set_viewport_size({"width": 700, "height": 1000})
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.locator("body")).to_have_css("color", "rgb(19, 24, 37)")
    expect(page.locator(".posteriors .canvas .line")).to_have_count(3)
    inside = """all => all.every(part => {
        const [own, frame] = [part, part.closest(".card")].map(each => each.getBoundingClientRect());
        return own.left >= frame.left && own.right <= frame.right;
    })"""
    assert page.locator(".canvas .line, table").evaluate_all(inside) and fits(page)


def test_it_has_the_terminals_figures_and_says_which_are_live(page, show):
    snapshot = snapshots(RATES, CONVERSIONS)[-1]
    text = terminal.render(snapshot)
    show(snapshot)
    rows = zip(snapshot["metrics"]["default"]["arms"], snapshot["live"]["arms"], strict=True)
    for index, (row, live) in enumerate(rows):
        loss = cells(page, "Expected loss").nth(index).inner_text()
        assert loss == f"{row['expected_loss']:.2%}" and loss in text
        expect(cells(page, "Live P(best)").nth(index)).to_have_text(
            f"{live['p_best']:.1%}settled: {row['p_best']:.1%}"
        )
        expect(cells(page, "Units").nth(index)).to_contain_text(f"{row['pending_successes']} pending succ")
    expect(card(page, "Leader")).to_contain_text("by the live estimate")


def test_before_any_window_closes_it_gives_the_conversions_so_far_and_not_the_prior(page, show):
    snapshot = snapshots(RATES, CONVERSIONS.replace("2h", "72h"), units=200, steps=6)[-1]
    show(snapshot)
    rows = snapshot["metrics"]["default"]["arms"]
    expect(cells(page, "Settled rate")).to_have_text(
        [f"None settled{row['pending_successes']} of {row['units']} converted so far" for row in rows]
    )
    page.get_by_role("button", name="Settled").click()
    expect(card(page, "Posterior densities")).to_contain_text("these are the priors")
    expect(card(page, "Posterior densities")).not_to_contain_text("50.0%")


def test_names_that_differ_only_near_their_ends_are_told_apart_on_a_phone(page, show):
    rates = {
        f"one-page-checkout-with-the-{end}-button-v2": rate for end, rate in (("red", 0.1), ("tan", 0.5))
    }
    page.set_viewport_size(PHONE)
    show(snapshots(rates, experiment="spring-sale-" * 6 + "eu")[-1])
    expect(card(page, "Verdict")).to_contain_text("tan-button-v2 wins")
    is_cut = """name => [...name.getClientRects()].some(box => box.right > innerWidth)
        || [name, name.parentElement].some(each => each.clientWidth && each.scrollWidth > each.clientWidth)"""
    assert page.locator(".name").evaluate_all(f"all => all.filter({is_cut}).length") == 0
    expect(page.locator(".posteriors .label")).to_contain_text([re.compile("-(red|tan)-")] * 2)
    assert fits(page)


def test_a_window_is_given_exactly(page, show):
    snapshot = first_release()
    for window_ms in (108 * HOUR_MS, 150_000, 1_500):
        snapshot["metrics"]["default"]["window_ms"] = window_ms
        show(snapshot)
        expect(page.locator(".facts div", has_text="Window")).to_have_text(
            f"Window{terminal.duration(window_ms)}"
        )


def test_groups_hold_every_arm_and_every_unit_and_stay_beside_another_metric(page, show, wide):
    show(wide)
    page.get_by_label("Metric").select_option("refund")
    groups = card(page, "Groups")
    expect(groups).to_contain_text("On default. The share")
    expect(groups.locator("thead .name")).to_have_count(12)
    grouped = sum(sum(arm["assigned"]) for arm in wide["groups"]["arms"])
    expect(groups.locator("tbody th").last).to_have_text(f"No group{6_000 - grouped} units")
    row, arm = wide["metrics"]["default"]["arms"][0], wide["groups"]["arms"][0]
    settled = row["successes"] + row["failures"] - sum(arm["successes"] + arm["failures"])
    expect(groups.locator("tbody tr:last-child td").first).to_contain_text(f"of {settled}")
    assert fits(page)


def test_each_guardrail_gives_its_lifts_and_names_the_arms_that_fail_it(page, show):
    snapshot = judged(first_release(), {"green": "harmful"})
    snapshot["metrics"]["refund"] = refund = first_release()["metrics"]["default"] | {"guardrail": True}
    refund["arms"][2]["lift"] |= {"relative": -0.4, "anytime_interval": [-0.6, -0.1]}
    failed = [{"arm": "green", "metric": "refund"}]
    snapshot["checks"]["guardrails"] = {"state": "warning", "message": "", "evidence": {"failed": failed}}
    show(snapshot)
    rows = card(page, "Guardrails").locator("tbody tr")
    expect(rows.locator("th")).to_have_text(["greenFails it", "blue"])
    expect(rows.first).to_contain_text("\u221240%anytime: \u221260% to \u221210%")
    expect(page.get_by_role("option")).to_have_text(["default (primary)", "refund (guardrail)"])
