"""Build the manual into docs/_build/html, with warnings as errors. `make docs` runs this.

The pages are plain Markdown, so that they read well on a code host. This gathers them, the
notebooks, the explorer and the docstrings in docs/_build/source, and runs Sphinx there.
"""

import argparse
import os
import shutil
import sys
from pathlib import Path

import explorer
import guides
import matplotlib
import navigation
import notebooks
import reference
from joblib import Parallel, delayed
from sources import BUILD, HERE, ROOT, SOURCE, STATIC, has_code, relink, write
from sphinx.cmd.build import build_main


def read_arguments(names: list[str]) -> argparse.Namespace:
    """Read the command line. `names` are the pages that can be run."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--run",
        nargs="*",
        choices=names,
        default=names,
        metavar="PAGE",
        help="run the code of these pages only, such as 'trees explorer', or of none. "
        "The others show the outputs of their last run, if their code is the same",
    )
    parser.add_argument("--jobs", type=int, default=-1, help="how many processes run the pages")
    parser.add_argument(
        "--url", help="where the site will be published, for the links in downloaded notebooks"
    )
    return parser.parse_args()


def start_afresh() -> None:
    """Empty the last build, and copy the files that need no change."""
    for folder in (SOURCE, BUILD / "html"):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(HERE / "static", STATIC)
    shutil.copy(HERE / "conf.py", SOURCE)
    # Without a font made for mathematics, a browser does not stretch a root over its fraction.
    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSerif.ttf"), STATIC)


def main() -> int:
    """Gather the sources, and run Sphinx on them."""
    pages = sorted(ROOT.glob("docs/*.md"))
    arguments = read_arguments([page.stem for page in pages])
    start_afresh()

    # Kernels are started as plain "python", which must be this one, and must draw inline.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    os.environ.pop("MPLBACKEND", None)
    to_run = [page for page in pages if page.stem in arguments.run and has_code(page)]
    Parallel(n_jobs=arguments.jobs)(delayed(guides.run)(page) for page in to_run)
    if "explorer" in arguments.run or not explorer.NUMBERS.exists():
        explorer.run(arguments.jobs)

    for page in pages:
        guides.add(page)
    for page in ROOT.glob("CHANGELOG.md"):
        write("changelog.md", relink(page.read_text(encoding="utf-8"), ROOT))
    write("index.md", relink((ROOT / "README.md").read_text(encoding="utf-8"), ROOT))
    notebooks.add(sorted(ROOT.glob("examples/*.ipynb")), arguments.url)
    explorer.add()
    reference.add()
    navigation.add()
    folders = [str(folder) for folder in (BUILD / "trees", SOURCE, BUILD / "html")]
    return build_main(["-q", "-W", "-E", "-d", *folders])


if __name__ == "__main__":
    sys.exit(main())
