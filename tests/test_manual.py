"""The README, and every example, model script and notebook, runs. `make docs` runs the pages."""

import os
import re
import subprocess
import sys

import pytest
from pages import ROOT, prints_as_shown

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
NOTEBOOKS = sorted(ROOT.glob("examples/*.ipynb"))
SCRIPTS = sorted([*ROOT.glob("examples/*.py"), *ROOT.glob("models/*.py")])
RUN_NOTEBOOK = (
    "import sys, nbclient, nbformat;"
    "nbclient.execute(nbformat.read(sys.argv[1], 4), timeout=600, kernel_name='python3')"
)


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def run(folder, *arguments):
    # Notebook kernels are started as plain "python", which must be this one.
    search = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    environment = os.environ | {"MPLBACKEND": "Agg", "PATH": search}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


# Not marked "manual", so that it runs with the oldest dependencies as well as the newest.
def test_the_readme_prints_what_it_shows(tmp_path):
    assert run(tmp_path, ROOT / "tests" / "pages.py", ROOT / "README.md").strip()


@pytest.mark.parametrize(
    ("code", "printed", "shown", "passes"),
    [
        ("print(rate)", "wrong   13.1%\n", "wrong 13.1%", True),
        ("print(rate)", "wrong 13.2%", "wrong 13.1%", False),
        ("print(rate)", "a line more\nwrong 13.1%", "wrong 13.1%", False),
        ("pm.sample()", "Sampling 100%\n[0.06 0.1 ]", "[0.06 0.11 ]", True),
        ("pm.sample()", "[0.06 0.13]", "[0.06 0.11]", False),
        ("pm.sample()", "[0.06 nan]", "[0.06 0.11]", False),
    ],
)
def test_only_mcmc_may_stray_from_the_output_shown(code, printed, shown, passes):
    assert prints_as_shown(code, printed, shown) is passes


@pytest.mark.manual
@each(SCRIPTS)
def test_script_runs_and_reports(path, tmp_path):
    assert run(tmp_path, path).strip()


@pytest.mark.manual
@each(NOTEBOOKS)
def test_notebook_runs(path, tmp_path):
    run(tmp_path, "-c", RUN_NOTEBOOK, path)


@each(NOTEBOOKS)
def test_notebook_is_stored_with_small_outputs_and_no_local_path(path):
    text = path.read_text(encoding="utf-8")
    assert "image/png" in text
    assert len(text) < 600_000
    assert not re.search(r"[\s\"'](/home|/root|/tmp|/Users|/work)/|site-packages", text)


@each(PAGES)
def test_links_lead_somewhere(path):
    prose = re.sub(r"```.*?```", "", path.read_text(encoding="utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", prose)
    assert [target for target in targets if not (path.parent / target).exists()] == []
