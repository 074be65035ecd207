"""The guides. Their Python blocks are run as a notebook, so every output on the site is current."""

import hashlib
import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import figures
import nbclient
import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from sources import RUNS, SOURCE, has_code, relink, write

KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
# The output that a page quotes for a code host gives way to the real one.
BLOCK = re.compile(r"^```python\n(.*?)\n```$(?:\n\n```text\n.*?\n```$)?", re.M | re.S)
# A page shows what it prints and draws, as it would if run as a script.
AS_A_SCRIPT = '%config InteractiveShell.ast_node_interactivity = "none"'
BLOCK_SECONDS = 600  # Only a block that hangs takes so long.


def code_of(page: Path) -> list[str]:
    """Return a page's blocks of Python."""
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def stored_run(page: Path) -> Path:
    """Return the file for the outputs of a page's present code."""
    digest = hashlib.sha256(json.dumps(code_of(page)).encode()).hexdigest()
    return RUNS / f"{page.stem}-{digest[:12]}.json"


def run(page: Path) -> None:
    """Run a page's code, and store each block's outputs."""
    cells = [new_code_cell(code) for code in code_of(page)]
    notebook = new_notebook(cells=[new_code_cell(AS_A_SCRIPT), *cells], metadata=KERNEL)
    RUNS.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as folder:
        nbclient.execute(notebook, cwd=folder, timeout=BLOCK_SECONDS)
    outputs = [list(filter(None, map(tidy, cell.outputs))) for cell in notebook.cells[1:]]
    stored_run(page).write_text(json.dumps(outputs), encoding="utf-8")


def tidy(output: nbformat.NotebookNode) -> nbformat.NotebookNode | None:
    """Keep prints, figures and the library's warnings, and drop progress bars and notices."""
    if output.get("name") == "stderr":
        output.text = "".join(re.findall(r"BayesNoiseWarning: .*\n", output.text))
    return output if output.get("text") or figures.is_figure(output) else None


def add(page: Path) -> None:
    """Copy a page. One with code becomes a notebook, with the outputs of its last run."""
    text = page.read_text(encoding="utf-8")
    if not has_code(page):
        write(page.name, relink(text, page.parent))
        return
    parts = BLOCK.split(text)
    cells = [
        new_code_cell(part) if place % 2 else new_markdown_cell(relink(part, page.parent))
        for place, part in enumerate(parts)
    ]
    if stored_run(page).exists():
        outputs = json.loads(stored_run(page).read_text(encoding="utf-8"))
        for cell, own in zip(cells[1::2], outputs, strict=True):
            cell.outputs = nbformat.from_dict(own)
    for cell in cells[1::2]:
        figures.take_descriptions(cell)
    nbformat.write(new_notebook(cells=cells, metadata=KERNEL), SOURCE / f"{page.stem}.ipynb")
