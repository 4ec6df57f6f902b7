"""That the pages say who is served, who takes part, and what is left out."""

from playwright.sync_api import expect

from tests.web.pages import PHONE, card, cells, fits
from tests.web.samples import CONVERSIONS, fresh, snapshots

RATES = {"blue": 0.6, "control": 0.1, "green": 0.2}
STRETCH = "from = 2020-01-05T10:00:00Z, to = 2020-01-05T12:30:00Z"
BOUNDED = f"""traffic = 0.25
start = 2020-01-01T00:00:00Z
end = 2099-01-01T00:00:00Z
ignore = [{{ {STRETCH}, kind = "outcome", metric = "<b>refund" }}, {{ {STRETCH} }}]
"""


def made(settings):
    return snapshots(RATES, CONVERSIONS + settings, steps=1)[0]


def test_a_report_says_what_is_served_who_takes_part_and_what_is_ignored(page, show):
    page.set_viewport_size(PHONE)
    notes = page.locator(".chosen")
    show(made(BOUNDED))
    expect(notes).to_contain_text(["25% of traffic takes part. The rest get control", "Enrolment. Only"])
    assert "from Wed, 1 Jan 2020, 00:00:00 UTC and before Thu, 1 Jan 2099" in notes.nth(1).inner_text()
    expect(notes.nth(2)).to_have_text(
        "Ignored. Outcomes of <b>refund from Sun, 5 Jan 2020, 10:00:00 UTC to Sun, 5 Jan 2020, 12:30:00 UTC "
        "are left out."
    )
    expect(notes.nth(3)).to_contain_text("Ignored. Outcomes, and units that enrolled, from Sun")
    assert fits(page)

    show(made('serve = "green"\ntraffic = 0.5') | {"end": "2020-01-01T00:00:00.000Z"})
    expect(notes).to_contain_text(["Serving green. Everyone gets green", "Enrolment has ended."])
    expect(notes).to_have_count(2)
    expect(cells(page, "Weight")).to_have_text(["0.0%", "0.0%", "100.0%"])


def test_a_check_that_the_page_has_never_heard_of_is_shown_like_any_other(page, show):
    snapshot = made("")
    states = {"links": "warning", "unmatched": "ok", "returning": "too_little_data"}
    for name, state in states.items():
        snapshot["checks"][name] = {"state": state, "message": f"About `{name}`.", "evidence": {}}
    show(snapshot)
    expect(page.get_by_role("alert")).to_have_text(["Links. About links."])
    for line in ("LinksWarning", "UnmatchedOK", "ReturningToo little data"):
        expect(card(page, "Checks")).to_contain_text(line)
    expect(page.locator(".chosen")).to_have_count(0)


def test_the_list_and_the_live_page_follow_the_settings(site, page):
    site.publish(fresh(made(BOUNDED)))
    page.goto(site.url)
    traffic = page.locator('[data-label="Traffic"]')
    expect(traffic).to_contain_text("25% take part2 time ranges ignored")
    site.publish(fresh(made('serve = "control"')) | {"version": 2})
    expect(traffic).to_contain_text("serving control")
    page.get_by_role("link", name="checkout").click()
    expect(page.locator(".chosen")).to_contain_text(["Serving control."])
    site.publish(fresh(made("")) | {"version": 3})
    expect(page.locator(".chosen")).to_have_count(0)
