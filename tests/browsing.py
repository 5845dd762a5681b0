"""Reports in headless Chromium, and text that tries to break out of them."""

import os
import shutil
from contextlib import contextmanager

import pytest

HOSTILE = (
    "</script></title></pre></svg>\"'><img src=x onerror=alert(1)><script>alert(2)</script>"
    "{{7*7}} $\\frac$ \\input{x} | [a](javascript:alert(3)) =1+1 \x1b[31m\u202e\uffff 漢"
)
SHOWN = HOSTILE.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e").replace("\uffff", r"\uffff")
_NAMES = ["chromium", "chromium-browser", "google-chrome"]
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def browsing(report, width=1280, *, policy=True):
    """The page, which must log nothing, ask for nothing and show no dialog while it is open.

    Its security policy would hide a fault in the escaping, so a test can switch it off.
    """
    from playwright.sync_api import sync_playwright

    found = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    if found is None:
        pytest.skip("needs Chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=found, args=_QUIET)

        page = browser.new_page(viewport={"width": width, "height": 800}, bypass_csp=not policy)
        events, address = [], report.resolve().as_uri()
        page.on("console", lambda message: events.append(message.text))
        page.on("pageerror", events.append)
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url == address or events.append(request.url))
        page.goto(address)
        yield page
        browser.close()
    assert events == []


def unfold(page):
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")


def assert_only_our_markup(page):
    assert page.locator("script:not(#replies [type='application/json'])").count() == 1
    assert page.locator("img, iframe, [onerror], [href^='javascript']").count() == 0
    # A script could hold anything, and the page ends with ours.
    assert page.locator("body > :last-child").evaluate("last => last.tagName") == "SCRIPT"
    assert not {"\x1b", "\u202e"} & set(page.content())
