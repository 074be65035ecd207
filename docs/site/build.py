"""Build the manual into docs/_build/html, with warnings as errors. `make docs` runs this.

The pages are plain Markdown, so that they read well on a code host. Here their Python blocks become
the cells of a notebook, which is run, so that every output and figure on the site is current.
"""

import base64
import html
import inspect
import os
import pkgutil
import re
import shutil
import sys
from pathlib import Path

import explorer
import matplotlib
import nbclient
import nbformat
from joblib import Parallel, delayed
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from sphinx.cmd.build import build_main

import bayesnoise as bn

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "docs" / "_build"
SOURCE = BUILD / "source"

GUIDES = {
    "Real labels": ["flipped-labels", "annotators", "estimator"],
    "Exact posteriors": [
        "classes",
        "trees",
        "halfspaces",
        "rules",
        "certificates",
        "your-own-class",
    ],
    "PyMC": ["pymc", "noise-models"],
    "The paper": ["theory", "departures"],
    "The project": ["benchmarks", "architecture"],
}
MODULES = (bn, bn.pymc, bn.bounds, bn.theory)
# Users never import these, but they rely on their attributes.
RESULTS = [
    "bayesnoise._real_labels.label_noise:LabelNoise",
    "bayesnoise._real_labels.annotators.consensus:Consensus",
    "bayesnoise._analyses.noise_rate:NoiseRate",
    "bayesnoise._analyses.compare:Comparison",
    "bayesnoise._analyses.lambda_path:LambdaPath",
    "bayesnoise._analyses.class_conditional:ClassConditional",
    "bayesnoise._posterior.certificate:Certificate",
    "bayesnoise._posterior.loo:LeaveOneOut",
    "bayesnoise._posterior.vote_estimate:VoteEstimate",
    "bayesnoise._rules.empirical_bayes:FixedPoint",
    "bayesnoise.theory._coverage:Simulation",
]
_KERNEL = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}


def relink(text: str, folder: Path) -> str:
    """Point each relative link at its place on the site, where all pages lie side by side."""

    def place(match: re.Match[str]) -> str:
        path = (folder / match[1]).resolve()
        if path == ROOT / "README.md":
            return "](index.md"
        if path.suffix == ".ipynb" or (path.suffix == ".md" and not is_run(path)):
            return f"]({path.name}"
        if path.suffix == ".md":
            return f"]({path.stem}.ipynb"
        copy = SOURCE / "files" / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
        return f"]({copy.relative_to(SOURCE).as_posix()}"

    return re.sub(r"\]\((?!https?:|#)([\w./-]+(?:\.[a-z]+|LICENSE)|LICENSE)(?=[#)])", place, text)


def is_run(page: Path) -> bool:
    """Return whether a page has code to run."""
    return "```python\n" in page.read_text(encoding="utf-8")


def add_page(page: Path) -> None:
    """Copy a page, as a notebook that has been run if it has code."""
    text = relink(page.read_text(encoding="utf-8"), page.parent)
    if not is_run(page):
        write(page.name, text)
        return
    # The output that a page quotes for a code host gives way to the real one.
    block = r"^```python\n(.*?)\n```$(?:\n\n```text\n.*?\n```$)?"
    parts = re.split(block, text, flags=re.M | re.S)
    cells = [
        new_code_cell(part) if i % 2 else new_markdown_cell(part) for i, part in enumerate(parts)
    ]
    cells.insert(0, new_code_cell(_QUIET, metadata={"tags": ["remove-cell"]}))
    notebook = new_notebook(cells=cells, metadata=_KERNEL)
    nbclient.execute(notebook, cwd=BUILD, timeout=600)
    for cell in cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in map(tidy, cell.outputs) if output]
    notebook.metadata.pop("widgets", None)
    nbformat.write(notebook, SOURCE / f"{page.stem}.ipynb")


def tidy(output: nbformat.NotebookNode) -> nbformat.NotebookNode | None:
    """Keep prints, figures and the library's warnings, and drop progress bars and notices."""
    if output.get("name") == "stderr":
        output.text = "".join(re.findall(r"BayesNoiseWarning: .*\n", output.text))
    return output if output.get("text") or "image/png" in output.get("data", ()) else None


# A page shows what it prints and draws, as it would if run as a script.
_QUIET = """
%config InteractiveShell.ast_node_interactivity = "none"
"""


def add_notebook(path: Path) -> str:
    """Copy a stored notebook, and return its card for the gallery."""
    notebook = nbformat.read(path, 4)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = relink(cell.source, path.parent)
    title = html.escape(notebook.cells[0].source.splitlines()[0].lstrip("# ").replace("$", ""))
    shutil.copy(path, SOURCE / "static")
    download = f'<p><a href="_static/{path.name}" download>Download this notebook</a></p>'
    notebook.cells.append(new_markdown_cell(download))
    nbformat.write(notebook, SOURCE / path.name)
    shown = [cell for cell in notebook.cells if "thumbnail" in cell.metadata.get("tags", ())]
    outputs = [output for cell in shown or notebook.cells for output in cell.get("outputs", [])]
    picture = next(out.data["image/png"] for out in outputs if "image/png" in out.get("data", ()))
    (SOURCE / "static" / f"{path.stem}.png").write_bytes(base64.b64decode(picture))
    return f'<a href="{path.stem}.html"><img src="_static/{path.stem}.png" alt="">{title}</a>'


def add_reference() -> list[str]:
    """Write a page for each public module, and one for the results, and return their names."""
    for module in MODULES:
        members = {name: getattr(module, name) for name in module.__all__}
        members = {name: each for name, each in members.items() if not inspect.ismodule(each)}
        listed = "".join(f"   ~{module.__name__}.{name}\n" for name in members)
        index = f".. autosummary::\n   :nosignatures:\n\n{listed}\n"
        entries = [entry(module.__name__, name, each) for name, each in members.items()]
        write(f"{module.__name__}.rst", heading(module.__name__) + index + "".join(entries))
    # The empty brackets hide the constructors' arguments, which are private.
    results = map(pkgutil.resolve_name, RESULTS)
    entries = [entry(each.__module__, f"{each.__name__}()", each) for each in results]
    write("results.rst", heading("Results") + "".join(entries))
    return [*(module.__name__ for module in MODULES), "results"]


def entry(module: str, name: str, value: object) -> str:
    """Return the directive that documents one function or class from its docstring."""
    if not inspect.isclass(value):
        return f".. autofunction:: {module}.{name}\n\n"
    foreign = [base.__name__ for base in value.__mro__ if not base.__module__.startswith("bayes")]
    options = f"   :members:\n   :inherited-members: {', '.join(foreign)}\n"
    return f".. autoclass:: {module}.{name}\n{options}\n"


def heading(title: str) -> str:
    """Return a title in reStructuredText."""
    return f"{title}\n{'=' * len(title)}\n\n"


def contents(names: list[str], *options: str) -> str:
    """Return a table of contents in MyST."""
    return "\n".join(["\n```{toctree}", ":maxdepth: 1", *options, "", *names, "```\n"])


def write(name: str, text: str) -> None:
    """Add text to a source file."""
    with (SOURCE / name).open("a", encoding="utf-8") as file:
        file.write(text)


def main() -> int:
    """Gather the sources, and run Sphinx on them."""
    for folder in (SOURCE, BUILD / "html"):
        shutil.rmtree(folder, ignore_errors=True)
    here = Path(__file__).parent
    shutil.copytree(here / "static", SOURCE / "static")
    shutil.copy(here / "conf.py", SOURCE)
    # Without a font made for mathematics, a browser does not stretch a root over its fraction.
    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSerif.ttf"), SOURCE / "static")
    # Kernels are started as plain "python", which must be this one, and must draw inline.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    os.environ.pop("MPLBACKEND", None)
    pages = sorted(ROOT.glob("docs/*.md"))
    Parallel(n_jobs=-1)(delayed(add_page)(page) for page in pages)
    explorer.write(SOURCE / "static" / "explorer.html")
    write(
        "explorer.md", '\n<p><a href="_static/explorer.html">Open it on a page of its own.</a></p>'
    )
    write(
        "explorer.md",
        '\n<iframe class="explorer" title="Explorer" src="_static/explorer.html"></iframe>\n',
    )

    notebooks = sorted(ROOT.glob("examples/*.ipynb"))
    cards = "".join(map(add_notebook, notebooks))
    write("gallery.md", f'# Notebooks\n\n<div class="gallery">{cards}</div>\n')
    write("gallery.md", contents([path.stem for path in notebooks], ":hidden:"))
    write("guides.md", "# Guides\n")
    for caption, names in GUIDES.items():
        write("guides.md", contents(names, f":caption: {caption}"))
    write("api.md", "\n## Reference\n" + contents(add_reference()))
    write("index.md", relink((ROOT / "README.md").read_text(encoding="utf-8"), ROOT))
    top = ["Tutorial <tutorial>", "guides", "gallery", "Explorer <explorer>", "API <api>"]
    write("index.md", contents(top, ":hidden:"))
    return build_main(
        ["-q", "-W", "-E", "-d", str(BUILD / "trees"), str(SOURCE), str(BUILD / "html")]
    )


if __name__ == "__main__":
    sys.exit(main())
