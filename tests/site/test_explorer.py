"""The explorer in the built manual: its numbers, its keyboard, and its layout on a phone."""

import json
import re

import numpy as np
import pytest

import bayesnoise as bn

pytestmark = [
    pytest.mark.manual,
    pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning"),
]

RULES = ("full_bayes", "empirical_bayes", "profile")
PLOTS = ("#rows", "#posterior", "#eta", "#coverage")
CONTROLS = ("#m", "#lam", "#noise", "#another")
IS_UNCOVERED = """element => {
    const box = element.getBoundingClientRect();
    return [box.top + 2, box.bottom - 2].every(
        y => element.contains(document.elementFromPoint(box.left + box.width / 2, y)));
}"""
INNER_SCROLLS = """() => [...document.querySelectorAll("main *, .explorer *")].filter(
    each => /auto|scroll/.test(getComputedStyle(each).overflow) &&
    (each.scrollHeight > each.clientHeight + 1 || each.scrollWidth > each.clientWidth + 1)).length
"""


@pytest.fixture
def explore(visit):
    def explore(path="explorer.html", **size):
        page = visit(path, **size)
        page.wait_for_selector("#coverage-note:not(:empty)")
        return page

    return explore


def drawn(page, plot, name):
    data = page.evaluate(f"({{...documents.{plot}.get_model_by_name('{name}').data}})")
    return {column: np.array(values) for column, values in data.items()}


def test_the_keyboard_moves_every_control_and_the_plots_show_the_librarys_numbers(explore):
    page = explore()
    first = drawn(page, "rows", "points")["x"]
    assert drawn(page, "eta", "estimate")["x"] == 0  # As "What to try" says.
    assert "empirical Bayes 0.0%" in page.inner_text("#posterior-note")
    page.focus("#m")
    for key in ("ArrowRight", "ArrowRight", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
        page.keyboard.press("Tab")
    assert page.locator("output").all_inner_texts() == ["20", "2", "0.1"]
    assert page.inner_text("#status").startswith("Sample 2 of 4")

    rows = drawn(page, "rows", "points")
    assert len(rows["x"]) == 20
    assert rows["x"][0] != first[0]
    clean = rows["x"] > drawn(page, "rows", "truth")["x"]
    np.testing.assert_array_equal(rows["marker"] == "x", clean != rows["y"])
    assert f"{(clean != rows['y']).sum()} of 20 flipped" in page.inner_text("#status")

    curves = drawn(page, "posterior", "curves")
    both = bn.compare(bn.Columns().tally(rows["x"][:, None] > curves["x"], rows["y"]), lam=2)
    for rule in RULES:
        np.testing.assert_allclose(curves[rule], both[rule].probabilities, atol=1e-4)
    estimate = drawn(page, "eta", "estimate")
    assert estimate["x"] == pytest.approx(both["empirical_bayes"].eta, abs=1e-4)
    density = drawn(page, "eta", "density")
    mean = np.trapezoid(density["x"] * density["y"], density["x"])
    assert mean == pytest.approx(both["full_bayes"].eta, abs=0.003)


def test_every_step_of_the_noise_flips_another_label_in_every_sample(explore):
    page = explore()
    for _ in range(4):
        flips = []
        for step in range(int(page.get_attribute("#noise", "max")) + 1):
            page.fill("#noise", str(step))
            flips.append(int(page.inner_text("#rows-note").split()[0]))
        assert flips[0] == 0
        assert np.all(np.diff(flips) > 0)
        page.click("#another")


def test_the_coverage_is_precise_and_agrees_with_counting_hits(explore):
    page = explore()
    note = page.inner_text("#coverage-note")
    assert note.endswith("Here empirical Bayes is overconfident.")
    shown = np.array(re.findall(r"([\d.]+) ± ([\d.]+)%", note), dtype=float) / 100
    everything = json.loads(page.text_content("#numbers"))
    assert np.max([list(each["margin"].values()) for each in everything["coverage"]]) < 0.015

    thresholds = np.array(everything["thresholds"])
    counted = bn.theory.coverage(
        bn.Columns(),
        10,
        rows=lambda m, rng: rng.random((m, 1)) > thresholds,
        rules=RULES,
        replicates=2_000,
        rng=0,
        progress=False,
    )
    error = np.hypot(counted["coverage_se"], shown[:, 1] / 2)
    assert np.all(np.abs(counted["coverage"] - shown[:, 0]) < 3 * error)


@pytest.mark.parametrize(
    ("path", "width"),
    [*(("explorer.html", width) for width in (360, 390, 600, 800)), ("_static/explorer.html", 360)],
)
def test_one_scroll_shows_each_plot_whole_with_the_controls_in_reach(explore, path, width):
    page = explore(path, width=width, height=640)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert len(page.frames) == 1
    assert page.evaluate(INNER_SCROLLS) == 0
    for plot in PLOTS:
        page.eval_on_selector(plot, "e => e.scrollIntoView({block: 'end', behavior: 'instant'})")
        box = page.locator(f"{plot} canvas").first.bounding_box()
        assert box["width"] > 300
        assert 0 <= box["x"] <= width - box["width"]
        for part in (plot, *CONTROLS):
            assert page.eval_on_selector(part, IS_UNCOVERED), (plot, part)


def test_the_page_of_its_own_links_back_to_the_manual(explore, site):
    page = explore("_static/explorer.html")
    page.click("text=Back to the manual")
    page.wait_for_url((site / "explorer.html").as_uri())


def test_the_downloaded_explorer_works_alone(explore, tmp_path):
    page = explore()
    with page.expect_download() as download:
        page.click("text=Download the explorer")
    download.value.save_as(tmp_path / download.value.suggested_filename)
    assert "On 10 rows" in explore(tmp_path / "explorer.html").inner_text("#coverage-note")
