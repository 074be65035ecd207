"""Headless Chromium on the built site, from disk and offline. `make docs` must come first."""

import shutil

import pytest
from pages import ROOT


@pytest.fixture(scope="session")
def site():
    folder = ROOT / "docs" / "_build" / "html"
    assert (folder / "index.html").exists(), "Build the site first, with `make docs`."
    return folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    # Without one on the PATH, Playwright uses its own: run "playwright install chromium".
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, site):
    """Open pages of the site. An error in a script, or a request that fails, fails the test."""
    trouble = []
    page = browser.new_page(offline=True)
    page.on("pageerror", trouble.append)
    page.on("requestfailed", lambda r: "ERR_ABORTED" in r.failure or trouble.append(r.url))

    def visit(path, width=1280, height=800, query=""):
        page.set_viewport_size({"width": width, "height": height})
        page.goto((site / path).as_uri() + query)
        return page

    yield visit
    page.close()
    assert trouble == []
