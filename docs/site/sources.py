"""The folder of sources that Sphinx reads, where all the pages lie side by side."""

import html
import json
import re
import shutil
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "docs" / "_build"
SOURCE = BUILD / "source"
STATIC = SOURCE / "static"
RUNS = BUILD / "runs"  # What each page computed when it was last run.

# A Markdown link, or image, whose target is a file of the repository.
LOCAL_LINK = re.compile(
    r"\[(?P<text>[^\[\]]*)\]\((?P<file>[\w./-]*(?:\.[a-z]+|LICENSE))(?P<anchor>#[^)\s]*)?\)"
)


def page_name(path: Path) -> str | None:
    """Return the name that a file has on the site, or None if it is not a page."""
    if path == ROOT / "README.md":
        return "index"
    if path == ROOT / "CHANGELOG.md":
        return "changelog"
    is_guide = path.suffix == ".md" and path.parent == ROOT / "docs"
    return path.stem if is_guide or path.suffix == ".ipynb" else None


def source_name(path: Path) -> str:
    """Return where a file lies among the sources, and copy it there if it is not a page."""
    name = page_name(path)
    if name is None:
        copy = SOURCE / "files" / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        return copy.relative_to(SOURCE).as_posix()
    return f"{name}.ipynb" if path.suffix == ".ipynb" or has_code(path) else f"{name}.md"


def has_code(page: Path) -> bool:
    """Return whether a page is a guide with code to run."""
    return page.parent == ROOT / "docs" and "```python\n" in page.read_text(encoding="utf-8")


def relink(text: str, folder: Path) -> str:
    """Point each link of a page in `folder` at its target's place among the sources."""

    def place(link: re.Match[str]) -> str:
        path = (folder / link["file"]).resolve()
        if not path.exists():
            return link[0]  # Sphinx reports it, with the page's name.
        return f"[{link['text']}]({source_name(path)}{link['anchor'] or ''})"

    return LOCAL_LINK.sub(place, text)


def write(name: str, text: str) -> None:
    """Add text to a source file."""
    path = SOURCE / name
    path.parent.mkdir(exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def contents(names: list[str], *options: str) -> str:
    """Return a table of contents in MyST."""
    return "\n".join(["\n```{toctree}", ":maxdepth: 1", *options, "", *names, "```\n"])


def offer_download(name: str, content: str, label: str) -> str:
    """Store a file, and return a link that saves it. `static/download.js` says how."""
    write(f"static/downloads/{name}", content)
    write(f"static/downloads/{name}.js", f"saveFile({json.dumps(name)}, {json.dumps(content)});\n")
    return f'<a class="save" href="_static/downloads/{name}" download>{html.escape(label)}</a>'
