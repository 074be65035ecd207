"""The explorer in headless Chromium: offline, by keyboard and at the width of a phone."""

import shutil
import sys

import numpy as np
import pytest
from pages import ROOT

import bayesnoise as bn

pytestmark = [
    pytest.mark.manual,
    pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning"),
]

REPLICATES = 20


@pytest.fixture(scope="module")
def explorer():
    sys.path.insert(0, str(ROOT / "docs" / "site"))
    import explorer

    return explorer


@pytest.fixture(scope="module")
def open_page(explorer, tmp_path_factory):
    from playwright.sync_api import sync_playwright

    path = tmp_path_factory.mktemp("site") / "explorer.html"
    explorer.write(path, REPLICATES, explorer.SEEDS[:2], jobs=1)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    trouble = []

    def open_page(width):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.on("pageerror", trouble.append)
        page.on("request", lambda r: r.url == path.as_uri() or trouble.append(r.url))
        page.goto(path.as_uri())
        page.wait_for_selector("#coverage-note:not(:empty)")
        return page

    with sync_playwright() as driver:
        # Without one on the PATH, Playwright uses its own: run "playwright install chromium".
        browser = driver.chromium.launch(executable_path=chromium)
        yield open_page
        browser.close()
    assert trouble == []


def drawn(page, plot, name):
    data = page.evaluate(f"({{...documents.{plot}.get_model_by_name('{name}').data}})")
    return {column: np.array(values) for column, values in data.items()}


def test_the_keyboard_moves_every_control_and_the_plots_show_the_librarys_numbers(
    explorer, open_page
):
    page = open_page(1200)
    first = drawn(page, "rows", "points")["x"]
    assert drawn(page, "eta", "estimate")["x"] == 0  # As "What to try" says.
    assert "empirical Bayes 0.0%" in page.inner_text("#posterior-note")
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft", "Enter"):
        page.keyboard.press("Tab")
        page.keyboard.press(key)
    assert page.locator("output").all_inner_texts() == ["20", "2", "0.1"]

    rows, curves = drawn(page, "rows", "points"), drawn(page, "posterior", "curves")
    assert len(rows["x"]) == 20
    assert rows["x"][0] != first[0]
    clean = rows["x"] > drawn(page, "rows", "truth")["x"]
    np.testing.assert_array_equal(rows["marker"] == "x", clean != rows["y"])
    both = bn.compare(bn.Columns().tally(rows["x"][:, None] > curves["x"], rows["y"]), lam=2)
    for rule in explorer.RULES:
        np.testing.assert_allclose(curves[rule], both[rule].probabilities, atol=1e-4)
    estimate, density = drawn(page, "eta", "estimate"), drawn(page, "eta", "density")
    assert estimate["x"] == pytest.approx(both["empirical_bayes"].eta, abs=1e-4)
    mean = np.trapezoid(density["x"] * density["y"], density["x"])
    assert mean == pytest.approx(both["full_bayes"].eta, abs=0.003)

    shown = drawn(page, "coverage", "curves")
    table = bn.theory.coverage(
        bn.Columns(), shown["x"], rows=explorer.predictions, lam=2, replicates=REPLICATES, rng=0
    )
    for rule, own in table.groupby("rule"):
        np.testing.assert_allclose(shown[rule], own["coverage"])


def test_it_fits_a_phone(open_page):
    page = open_page(360)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    for box in ("#rows", "#posterior", "#eta", "#coverage"):
        assert 300 < page.locator(f"{box} canvas").first.bounding_box()["width"] <= 360
    page.locator("#coverage").scroll_into_view_if_needed()
    assert 0 <= page.locator("#m").bounding_box()["y"] < 100
