"""The built site: its links, its reference, its search, and what fits on a screen."""

import inspect
import re
from functools import cache

import pytest

import bayesnoise as bn

pytestmark = pytest.mark.manual

MODULES = [bn, bn.bounds, bn.pymc, bn.theory]
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in MODULES
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
}
CUT_OFF = """() => [...document.querySelectorAll("article, article *, .bd-article-container")]
    .filter(each => /auto|scroll|hidden/.test(getComputedStyle(each).overflowX))
    .filter(each => each.clientWidth > 1 && each.scrollWidth > each.clientWidth + 1)
    .map(each => each.textContent.trim().slice(0, 60))"""
SPILLS = """() => [document.documentElement, document.querySelector(".bd-article-container")]
    .some(each => each.scrollWidth > each.clientWidth + 1)"""


@cache
def article(path):
    from bs4 import BeautifulSoup

    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser").article


def entry(site, name):
    suffix = "-class" if inspect.isclass(PUBLIC[name]) else ""
    return article(site / "reference" / f"{name}{suffix}.html")


def targets(part):
    return {link["href"].partition("#")[2] for link in part.select("a[href]")}


@pytest.fixture(scope="module")
def pages(site):
    everything = [*site.glob("*.html"), *site.glob("reference/*.html")]
    return sorted(path for path in everything if path.name != "search.html")


def test_public_functions_named_in_a_page_link_to_their_entries(site):
    names = {name for name in bn.__all__ if inspect.isfunction(getattr(bn, name))}
    linked = 0
    for path in site.glob("*.html"):
        for code in article(path).select("p > code, p > a > code") if article(path) else ():
            if code.text in names:
                assert code.parent.name == "a", (path.name, code.text)
                linked += code.parent["href"].endswith(f"#bayesnoise.{code.text}")
    assert linked > len(names)


def test_a_member_links_to_its_own_class_and_an_argument_to_nothing(site):
    assert "bayesnoise.Certificate.vote" in targets(
        entry(site, "bayesnoise.Certificate").find(id="bayesnoise.Certificate.vote_method").parent
    )
    codes = entry(site, "bayesnoise.theory.coverage").find_all("code", string="prob")
    assert {code.parent.name for code in codes} == {"p"}


@pytest.mark.parametrize(
    ("maker", "result"),
    [("label_noise", "LabelNoise"), ("noise_rate", "NoiseRate"), ("full_bayes", "Posterior")],
)
def test_a_function_and_its_result_link_to_each_other(site, maker, result):
    assert f"bayesnoise.{result}" in targets(entry(site, f"bayesnoise.{maker}").select_one(".sig"))
    assert f"bayesnoise.{maker}" in targets(entry(site, f"bayesnoise.{result}"))


@pytest.mark.filterwarnings("ignore::bayesnoise.BayesNoiseWarning")
def test_all_that_a_result_has_is_listed(site):
    tally = bn.tally_errors([10, 30], m=100)
    posterior = bn.full_bayes(tally)
    for result in (bn.noise_rate(tally), posterior, posterior.certificate()):
        name = f"bayesnoise.{type(result).__name__}"
        listed = {part["id"].rpartition(".")[2] for part in entry(site, name).select(".sig[id]")}
        assert {key for key in dir(result) if not key.startswith("_")} <= listed


def test_no_private_name_shows_in_the_reference_or_the_search(site):
    for name in PUBLIC:
        page = entry(site, name)
        assert not re.search(r"bayesnoise(\.\w+)*\._[a-z]", page.text), name
        for signature in page.select(".sig"):
            assert not re.search(r"(?<!\w)_[a-zA-Z]| at 0x", signature.text), signature.text
    index = (site / "searchindex.js").read_text(encoding="utf-8")
    assert not re.search(r"bayesnoise(\.\w+)*\._[a-z]", index)


def test_every_figure_is_described_in_words(pages):
    images = [(path, image) for path in pages for image in article(path).select("img")]
    assert len(images) > 20
    assert [path.name for path, image in images if len(image["alt"].split()) < 4] == []


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("label_noise", {"flipped-labels.html", "reference/bayesnoise.label_noise.html"}),
        ("credible interval", {"flipped-labels.html"}),
        ("consensus", {"annotators.html", "reference/bayesnoise.consensus.html"}),
    ],
)
def test_the_search_finds_the_right_pages_first(visit, query, expected):
    page = visit("search.html", query=f"?q={query}")
    page.wait_for_selector("text=Search finished")
    found = [link.get_attribute("href") for link in page.locator("ul.search a").all()[:5]]
    assert expected <= {address.partition("#")[0] for address in found}


def faults_of(page):
    """Return what is cut at a laptop's width, and whether the page spills over a phone's."""
    page.evaluate("document.querySelectorAll('article details').forEach(e => e.open = true)")
    page.set_viewport_size({"width": 1280, "height": 800})
    faults = [f"is cut at {text}" for text in page.evaluate(CUT_OFF)]
    page.set_viewport_size({"width": 360, "height": 800})
    return [*faults, "spills"] if page.evaluate(SPILLS) else faults


def test_every_page_fits_a_laptop_and_a_phone(browser, site, pages):
    page = browser.new_page(java_script_enabled=False)  # Scripts take most of a page's time.
    faults = []
    for path in pages:
        if path.parent == site:
            page.goto(path.as_uri())
            faults += [(path.name, fault) for fault in faults_of(page)]
    assert faults == []


def test_the_reference_fits_a_laptop_and_a_phone(visit, site):
    # Its many pages have one layout, so one of them can hold all their text.
    page = visit("reference/bayesnoise.html")
    texts = [article(path).decode_contents() for path in site.glob("reference/*.html")]
    page.eval_on_selector("article", "(each, text) => each.innerHTML = text", "".join(texts))
    assert faults_of(page) == []
