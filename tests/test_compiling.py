"""The line that tells a user why the first run is slow, and running without the compiler."""

import importlib
import os
import subprocess
import sys

import numba
import numpy as np
import pytest

from bayesnoise._base import jit

SOURCE = """
from bayesnoise._base.jit import kernel

@kernel()
def first():
    return 1

@kernel()
def second():
    return 2
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return a function that loads two kernels as a new process would."""
    (path := tmp_path / "two_kernels.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)

    def start(quiet_seconds):
        monkeypatch.setattr(jit, "_QUIET_SECONDS", quiet_seconds)
        monkeypatch.setattr(jit._notice, "_shown", False)
        return importlib.reload(importlib.import_module(path.stem))

    yield start
    sys.modules.pop(path.stem)


def test_compiling_is_announced_once_and_loading_never(start, capsys):
    kernels = start(0.0)
    assert kernels.first() + kernels.second() == 3
    shown = capsys.readouterr()
    (line,) = shown.err.splitlines()
    assert "compiling" in line
    assert "Later runs reuse" in line
    assert not shown.out
    kernels = start(0.0)
    assert kernels.first() + kernels.second() == 3
    assert not capsys.readouterr().err


def test_a_short_compilation_is_not_announced(start, capsys):
    assert start(float("inf")).first() == 1
    assert not capsys.readouterr().err


def test_other_code_that_numba_compiles_is_not_announced(start, capsys):
    start(0.0)
    assert numba.njit(lambda: 3)() == 3
    assert not capsys.readouterr().err


def test_without_a_cache_the_line_says_how_to_get_one(start, capsys, monkeypatch):
    def refuse(self):
        raise RuntimeError("cannot cache function")

    monkeypatch.setattr(numba.core.dispatcher.Dispatcher, "enable_caching", refuse)
    assert start(0.0).first() == 1
    assert "set NUMBA_CACHE_DIR" in capsys.readouterr().err


TREES = """
import numpy as np
import bayesnoise as bn

rng = np.random.default_rng(0)
X = rng.random((70, 3))
y = (X[:, 0] > 0.5) ^ (rng.random(70) < 0.1)
results = []
for trees in (bn.Trees(2, cuts=18), bn.Trees(3, cuts=4)):
    tally = trees.tally(X, y)
    post = bn.full_bayes(tally)
    side_by_side = tally.label_mass(X[:3], rng.random((5, 71)))
    results += [*tally.spectrum.log_masses, *post.vote(X), *side_by_side.ravel()]
    results += [tree.log_prior for tree in post.sample(3, rng=0)]
    results += [*tally.spectrum.log_largest]
    for scale in (1, 1e5):
        given = bn.given(trees, X, scale * rng.normal(size=(70, 2)))
        results += [given.log_evidence, *given.vote(X)]
"""


def test_trees_give_the_same_results_without_the_compiler():
    """Each vector operation is written twice, and only the NumPy form checks its bounds."""
    exec(TREES, compiled := {})
    plain = subprocess.run(
        [sys.executable, "-W", "error", "-c", TREES + "print(*results)"],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
    )
    assert plain.returncode == 0, plain.stderr[-2000:]
    found = np.array(plain.stdout.split(), float)
    np.testing.assert_allclose(found, compiled["results"], rtol=1e-11, atol=1e-13)
