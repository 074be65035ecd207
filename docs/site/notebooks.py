"""The notebooks: a page for each, the gallery, and downloads with and without the solutions.

A solution is a ``<details>`` block whose summary starts "Solution", with any cells tagged
"hide-cell". The gallery shows the first figure of the cell tagged "thumbnail".
"""

import base64
import html
import re
from copy import deepcopy
from pathlib import Path

import figures
import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell
from sources import (
    LOCAL_LINK,
    ROOT,
    SOURCE,
    STATIC,
    contents,
    offer_download,
    page_name,
    relink,
    write,
)

SOLUTION = re.compile(r"<details>\s*<summary>Solution(.*?)</summary>.*?</details>", re.S)
INTRODUCTION = """# Notebooks

Each notebook teaches one idea, and ends with exercises. Read it here, or download it and run it in
Jupyter, with bayesnoise and its `notebooks` extra installed. The copy without solutions is for
handing to a class: it has the lesson and the exercises, and empty cells for the answers.
"""


def has_tag(cell: NotebookNode, tag: str) -> bool:
    """Return whether a cell has this tag."""
    return tag in cell.metadata.get("tags", ())


def cells_of(notebook: NotebookNode, kind: str) -> list[NotebookNode]:
    """Return the "markdown" or the "code" cells."""
    return [cell for cell in notebook.cells if cell.cell_type == kind]


def without_solutions(notebook: NotebookNode) -> NotebookNode:
    """Return a copy with room for an answer where each solution stood."""
    copy = deepcopy(notebook)
    for cell in cells_of(copy, "markdown"):
        cell.source = SOLUTION.sub(r"**Your answer\1**", cell.source)
    copy.cells = [
        new_code_cell(id=cell.id) if has_tag(cell, "hide-cell") else cell for cell in copy.cells
    ]
    return copy


def title_of(path: Path) -> str:
    """Return the first heading of a page or notebook, as plain text."""
    is_notebook = path.suffix == ".ipynb"
    text = nbformat.read(path, 4).cells[0].source if is_notebook else path.read_text("utf-8")
    return plain(text.splitlines()[0].lstrip("# "))


def plain(markdown: str) -> str:
    """Drop the marks of links, emphasis, code and formulas."""
    return re.sub(r"[*`$\\]", "", re.sub(r"\[([^\[\]]*)\]\([^)]*\)", r"\1", markdown))


def standing_alone(notebook: NotebookNode, folder: Path, url: str | None) -> NotebookNode:
    """Return a copy with no link into the clone.

    Links lead to the site at `url`. Without one they name their page, because Jupyter follows no
    link to a file on disk.
    """

    def outside(link: re.Match[str]) -> str:
        path = (folder / link["file"]).resolve()
        name = page_name(path)
        if name is None:
            return f"{link['text']} (`{path.relative_to(ROOT).as_posix()}` in bayesnoise's source)"
        if url:
            return f"[{link['text']}]({url.rstrip('/')}/{name}.html{link['anchor'] or ''})"
        title = title_of(path)
        if title.lower() == link["text"].lower():
            return f"“{link['text']}” (in the bayesnoise manual)"
        return f"{link['text']} (“{title}” in the bayesnoise manual)"

    copy = deepcopy(notebook)
    for cell in cells_of(copy, "markdown"):
        cell.source = LOCAL_LINK.sub(outside, cell.source)
    return copy


def add_downloads(path: Path, url: str | None) -> str:
    """Store both copies of a notebook, and return the links to them."""
    whole = standing_alone(nbformat.read(path, 4), path.parent, url)
    exercises = without_solutions(whole)
    links = [
        offer_download(path.name, nbformat.writes(whole), "Download this notebook"),
        offer_download(
            f"{path.stem}_without_solutions.ipynb",
            nbformat.writes(exercises),
            "Download without solutions",
        ),
    ]
    return f'<p class="downloads">{" ".join(links)}</p>'


def card(path: Path, notebook: NotebookNode, downloads: str) -> str:
    """Return a notebook's card for the gallery."""
    drawing = [c for c in cells_of(notebook, "code") if any(map(figures.is_figure, c.outputs))]
    cell = next((cell for cell in drawing if has_tag(cell, "thumbnail")), drawing[0])
    picture = next(filter(figures.is_figure, cell.outputs)).data["image/png"]
    (STATIC / f"{path.stem}.png").write_bytes(base64.b64decode(picture))
    description = html.escape(" ".join(cell.metadata["figures"][:1]))

    opening = plain(notebook.cells[0].source.split("\n\n")[1])
    sentence = re.split(r"(?<=[.?!])\s", opening, maxsplit=1)[0]
    return (
        f'<div><a href="{path.stem}.html"><img src="_static/{path.stem}.png" alt="{description}">'
        f"<b>{html.escape(title_of(path))}</b></a><p>{html.escape(sentence)}</p>{downloads}</div>"
    )


def add_page(path: Path, url: str | None) -> str:
    """Copy a stored notebook, with its downloads under its title, and return its card."""
    notebook = nbformat.read(path, 4)
    downloads = add_downloads(path, url)
    for cell in cells_of(notebook, "code"):
        figures.take_descriptions(cell)
    own_card = card(path, notebook, downloads)
    for cell in cells_of(notebook, "markdown"):
        cell.source = relink(cell.source, path.parent)
    title, _, opening = notebook.cells[0].source.partition("\n")
    notebook.cells[0] = new_markdown_cell(f"{title}\n\n{downloads}\n\n{opening}")
    nbformat.write(notebook, SOURCE / path.name)
    return own_card


def add(paths: list[Path], url: str | None) -> None:
    """Write the notebooks' pages and the gallery."""
    cards = "".join(add_page(path, url) for path in paths)
    write("gallery.md", f'{INTRODUCTION}\n<div class="gallery">{cards}</div>\n')
    write("gallery.md", contents([path.stem for path in paths], ":hidden:"))
