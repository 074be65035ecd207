"""The site's menus, in the order that navigation.toml gives, and what its search finds first."""

import fnmatch
import re
import tomllib
from functools import cache

from docutils import nodes
from public_names import public_objects
from sources import HERE, ROOT, SOURCE, contents, write
from sphinx import addnodes
from sphinx.application import Sphinx

SETTINGS = tomllib.loads((HERE / "navigation.toml").read_text(encoding="utf-8"))
TOP = {
    "tutorial": "Tutorial",
    "guides": "Guides",
    "gallery": "Notebooks",
    "explorer": "Explorer",
    "api": "API",
}
# Such pages name everything, and explain nothing.
LISTS = ("api", "architecture", "benchmarks")
GUIDES_FOR_A_TOPIC = 4  # As many as a reader will open.


def add() -> None:
    """Write the list of guides, and the top menu."""
    pages = [path.stem for path in (*ROOT.glob("docs/*.md"), *SOURCE.glob("changelog.md"))]
    unlisted = sorted(set(pages) - set(TOP))
    write("guides.md", "# Guides\n\nEach guide is for one task. If you are new to the library, ")
    write("guides.md", "start with [the tutorial](tutorial).\n")
    for caption, patterns in {**SETTINGS["guides"], "More guides": ["*"]}.items():
        names = [name for pattern in patterns for name in fnmatch.filter(unlisted, pattern)]
        names = list(dict.fromkeys(names))
        unlisted = [name for name in unlisted if name not in names]
        if names:
            write("guides.md", contents(names, f":caption: {caption}"))
    write("index.md", contents([f"{title} <{name}>" for name, title in TOP.items()], ":hidden:"))


def guides_about(pattern: str) -> list[str]:
    """Return the guides that match a regular expression, those that do so most often first."""
    counts = {
        page.stem: len(re.findall(pattern, page.read_text(encoding="utf-8")))
        for page in sorted(ROOT.glob("docs/*.md"))
        if not page.stem.startswith(LISTS)
    }
    return sorted(filter(counts.get, counts), key=counts.get, reverse=True)


def guide_to(name: str) -> str | None:
    """Return the guide that uses a public name most, as code."""
    module, _, short = name.rpartition(".")
    prefix = module.replace("bayesnoise", "bn").rpartition(".")[2]
    return next(iter(guides_about(rf"(`|\b{prefix}\.){short}\b")), None)


@cache
def search_terms() -> dict[str, list[str]]:
    """Return the guides to put first, for each topic and each public name."""
    terms = {
        topic: guides_about(f"(?i){pattern}")[:GUIDES_FOR_A_TOPIC]
        for topic, pattern in SETTINGS["search"].items()
    }
    for name in public_objects():
        if guide := guide_to(name):
            terms.setdefault(name.rpartition(".")[2], []).append(guide)
    return terms


def index_guide(app: Sphinx, page: nodes.document) -> None:
    """Make a guide the main entry for its terms, which Sphinx's search ranks above all else."""
    terms = [term for term, guides in search_terms().items() if app.env.docname in guides]
    entries = [("single", term, "", "main", None) for term in terms]
    page.append(addnodes.index(entries=entries))
