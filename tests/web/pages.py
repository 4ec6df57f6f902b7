"""Reading a page in the browser."""

PHONE = {"width": 360, "height": 740}


def card(page, heading):
    return page.locator(".card", has=page.get_by_role("heading", name=heading, exact=True))


def cells(page, label):
    """One column of the table of arms."""
    return card(page, "Arms").locator(f'[data-label="{label}"]')


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
