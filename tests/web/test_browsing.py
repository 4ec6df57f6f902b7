"""Finding one's way in the dashboard, and what it says when the server fails."""

import re
from datetime import datetime, timedelta

import pytest
from playwright.sync_api import expect

from betastream.model.instants import iso
from tests.web.pages import PHONE, card, fits
from tests.web.samples import HOUR_MS, first_release, fresh, judged, now_ms, snapshots
from tests.web.showroom import Showroom

DENY_STORAGE = """for (const area of ["localStorage", "sessionStorage"])
    Object.defineProperty(window, area, { get() { throw new DOMException("denied", "SecurityError"); } });"""


@pytest.fixture
def visit(page):
    rooms = []

    def open_page(shown, view="", token=None):
        rooms.append(Showroom(shown, token))
        page.goto(f"{rooms[-1].url}/#{view}")
        return rooms[-1]

    yield open_page
    for room in rooms:
        room.stop()


def named(*names, **fields):
    return [fresh(first_release()) | {"experiment": name, "checks": {}} | fields for name in names]


def many(count=120):
    return named(*(f"exp-{number}" for number in range(1, count + 1)))


def test_an_empty_view_is_stale_when_an_experiment_outside_it_is(page, visit):
    old = {"as_of": iso(now_ms() - HOUR_MS)}
    visit([*named("a", as_of=iso(now_ms() + HOUR_MS)), *named("b", archived=True, **old)], "only=warnings")
    expect(page.get_by_role("status")).to_have_text("Live")

    visit(named("a", **old), "only=warnings")
    expect(page.locator("main")).to_contain_text("No experiment matches")
    expect(page.locator(".top .badge")).to_have_text("Stale")
    expect(page.get_by_role("alert")).to_contain_text("Stale data")


@pytest.mark.parametrize("view", ["", "experiment=a"])
def test_a_lost_connection_gives_the_time_of_the_figures_and_not_of_the_last_answer(page, visit, view):
    room = visit(named("a", as_of="2026-03-04T05:06:07.000Z"), view)
    expect(page.get_by_role("alert")).to_contain_text("Stale data")
    room.stop()
    expect(page.get_by_role("alert")).to_contain_text(re.compile("figures are from .*4 Mar 2026.*05:06:07"))


@pytest.mark.parametrize("action", ["Warnings", "Next", "search"])
def test_a_view_that_the_server_has_not_given_shows_no_rows_of_another(page, visit, action):
    room = visit(many())
    expect(page.locator("tbody tr")).to_have_count(50)
    room.stop()
    if action == "search":
        page.get_by_role("searchbox").fill("exp-7")
    else:
        page.get_by_role("button", name=action).click()
    expect(page.locator(".nothing")).to_contain_text("cannot be shown until the server answers")
    assert page.locator("tbody tr, .pages").count() == 0


def test_a_server_that_hangs_is_given_up_within_twelve_seconds(page, visit):
    page.clock.install()
    page.clock.pause_at(datetime.now() + timedelta(minutes=5))
    visit(named("a"))
    page.clock.run_for(500)
    expect(page.locator("tbody tr")).to_have_count(1)
    page.route("**/api/**", lambda route: None)
    with page.expect_request("**/api/**"):
        page.clock.run_for(2_000)
    page.clock.run_for(10_000)
    expect(page.get_by_role("alert")).to_contain_text("Connection lost")


def test_next_opens_at_the_top_and_back_the_breadcrumb_and_a_reload_keep_the_place(page, visit):
    shown = many()
    for snapshot in shown:
        snapshot["metrics"]["refund"] = snapshot["metrics"]["default"]
    visit(shown, "only=winners&sort=name")

    def scroll_to(y):
        script = "y => new Promise(done => { addEventListener('scroll', () => done()); scrollTo(0, y) })"
        page.evaluate(script, y)

    def is_at(y):
        page.wait_for_function("y => scrollY === y", arg=y)

    page.get_by_role("button", name="Next").click()
    expect(page.locator("tbody a").first).to_have_text("exp-51")
    is_at(0)
    scroll_to(900)
    for go_back in (page.go_back, page.get_by_role("link", name="Experiments").click):
        page.locator("tr", has_text="exp-68").locator("[data-label=Traffic]").click()
        expect(page.locator("h1 .name")).to_have_text("exp-68")
        is_at(0)
        go_back()
        expect(page.locator("tbody a").first).to_have_text("exp-51")
        expect(page.get_by_role("button", name="Winners")).to_have_attribute("aria-pressed", "true")
        is_at(900)
    page.reload()
    is_at(900)

    page.get_by_role("link", name="exp-68").click()
    page.get_by_label("Metric").select_option("refund")
    scroll_to(400)
    page.reload()
    expect(page.get_by_label("Metric")).to_have_value("refund")
    is_at(400)


def test_names_sort_as_people_expect_and_a_search_ignores_the_spaces_around_it(page, visit):
    in_order = ["9 lives", "apple", "éclair", "exp-2", "exp-10", "Zebra"]
    visit(named(*reversed(in_order)), "sort=name")
    expect(page.locator("tbody a")).to_have_text(in_order)
    page.get_by_role("searchbox").press_sequentially(" 9 li ")
    expect(page.locator("tbody a")).to_have_text(["9 lives"])
    expect(page.get_by_role("searchbox")).to_have_value(" 9 li ")


def test_a_bookmark_past_the_last_page_opens_the_last_page(page, visit):
    room = visit(many(53), "offset=500")
    expect(page.locator(".pages")).to_contain_text(re.compile("51.53 of 53"))
    page.goto(f"{room.url}/#offset=50&q=exp-5")
    expect(page.locator("tbody tr")).to_have_count(5)
    assert page.locator(".pages").count() == 0


@pytest.mark.parametrize("denied", [False, True])
def test_a_token_is_taken_as_pasted_and_given_up_whether_or_not_storage_is_denied(page, visit, denied):
    if denied:
        page.add_init_script(DENY_STORAGE)
    visit(named("secret-plan"), token="sesame")
    answers = {
        "x" * 9_000: "too long",
        "wrong": "refused",
        "sésame": "ASCII",
        " Bearer sesame": "secret-plan",
    }
    for token, answer in answers.items():
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("main")).to_contain_text(answer)
    page.get_by_role("button", name="Switch between light and dark").click()
    if not denied:
        page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(11, 14, 20)")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert not re.search("secret-plan|refused", page.locator("main").inner_text())
    page.reload()
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_row_says_why_it_is_withheld_how_far_there_is_to_go_and_what_its_chance_is_of(page, visit):
    (lone,) = snapshots({"only": 0.5}, experiment="a lone arm", units=1, steps=1)
    lone["metrics"]["default"]["arms"][0]["successes"] = 1
    withheld = judged(*named("b"), state="withheld", message="The sample-ratio check failed.")
    page.set_viewport_size(PHONE)
    visit([lone, withheld, judged(*named("c"), state="undecided", units_to_go=12_000)], "sort=name")
    expect(page.locator("[data-label=Verdict]")).to_contain_text(["", "check failed", "12K units to go"])
    expect(page.locator("[data-label=Traffic]").first).to_have_text("1 unit")
    expect(page.locator("[data-label='P(best)']")).to_have_text(["\u2013", ">99.9% live", ">99.9% live"])
    assert fits(page)

    page.locator("[data-label=Traffic]").first.click()
    expect(card(page, "Leader")).to_contain_text("no other arm")
    expect(card(page, "Arms")).not_to_contain_text("99.9%")
