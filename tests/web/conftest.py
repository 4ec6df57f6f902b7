import re

import pytest
from playwright.sync_api import expect, sync_playwright

from betastream.web.report import render
from tests.programs import program
from tests.web.site import Site


@pytest.fixture
def bare_site(brokers, name, tmp_path):
    """Not started, and with no topics."""
    site = Site(brokers, name, tmp_path / "serve.log")
    yield site
    if site.server:
        site.server.kill()
        print(site.log.read_text())


@pytest.fixture
def site(bare_site):
    bare_site.create_topics()
    bare_site.start()
    return bare_site


@pytest.fixture(scope="module")
def browser():
    """For one module only, since no other test could run an event loop while Playwright's is running."""
    chromium = program("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """Fails the test on an uncaught error, a dialog, a breach of the content policy or a foreign request."""
    page = browser.new_page(timezone_id="UTC", locale="en-GB", reduced_motion="reduce")
    page.set_default_timeout(60_000)
    faults = []
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    ours = ("http://127.0.0.1:", "file:", "data:")
    page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def show(page, tmp_path):
    def open_report(*shown):
        path = tmp_path / "report.html"
        path.write_text(render(list(shown)), encoding="utf-8")
        page.goto(path.as_uri())
        expect(page.locator(".posteriors .canvas .line").first).to_be_attached()
        assert not re.search("NaN|undefined|Infinity", page.locator("main").inner_html())

    return open_report
