"""Notebooks are saved from the site on disk, with their solutions or without."""

import re

import nbformat
import pytest
from pages import ROOT

pytestmark = pytest.mark.manual

NOTEBOOKS = sorted(ROOT.glob("examples/*.ipynb"))


def save(page, link, folder):
    with page.expect_download() as download:
        link.click()
    path = folder / download.value.suggested_filename
    download.value.save_as(path)
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    return path.name, notebook


def code_of(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def prose_of(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_the_gallery_saves_each_notebook_with_and_without_its_solutions(visit, path, tmp_path):
    stored = nbformat.read(path, 4)
    page = visit("gallery.html", width=390)
    card = page.locator(f".gallery > div:has(a[href='{path.stem}.html'])")

    name, whole = save(page, card.get_by_text("Download this notebook"), tmp_path)
    assert name == path.name
    assert code_of(whole) == code_of(stored)
    assert "<summary>Solution" in prose_of(whole)

    name, bare = save(page, card.get_by_text("Download without solutions"), tmp_path)
    assert name == f"{path.stem}_without_solutions.ipynb"
    assert "Exercises" in prose_of(bare)
    assert not re.search(r"<summary>\W*Solution", prose_of(bare))
    lesson = [cell for cell in code_of(stored) if "hide-cell" not in cell.metadata.get("tags", ())]
    assert [cell for cell in code_of(bare) if cell.source or cell.outputs] == lesson

    for notebook in (whole, bare):
        assert re.findall(r"\]\((?!https?:|#)[\w./-]+\.[a-z]+[)#]", prose_of(notebook)) == []


def test_a_notebooks_page_offers_its_download_at_the_top(visit, tmp_path):
    page = visit(f"{NOTEBOOKS[0].stem}.html", width=390)
    link = page.get_by_text("Download this notebook")
    assert link.bounding_box()["y"] < 400
    assert save(page, link, tmp_path)[0] == NOTEBOOKS[0].name
