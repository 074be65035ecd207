"""New processes, threads, forks and read-only installs."""

import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import bayesnoise as bn
from bayesnoise._base.threads import run_tasks, stop_if_interrupted

FITS = """
import numpy as np
import bayesnoise as bn

def fit(which):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    hypotheses = [bn.Stumps(), bn.Trees(depth=2), bn.HalfSpaces(), bn.Columns()][which]
    y = (X[:, 0] > 0) ^ (rng.random(200) < 0.1)
    if which == 3:  # Large enough for the threaded kernel.
        X = np.tile(X > 0, (1, 25_000))
    return bn.full_bayes(hypotheses.tally(X, y, rng=0), lam=2).flip_probability().round(13).tolist()
"""


def run(folder, code, **environment):
    (folder / "script.py").write_text(code)
    done = subprocess.run(
        [sys.executable, "script.py"],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_threads_and_forked_and_spawned_workers_agree(tmp_path):
    exec(FITS, space := {})
    expected = [space["fit"](which) for which in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(space["fit"], [0, 1, 2, 3] * 2)) == expected * 2
    script = """
if __name__ == "__main__":
    import multiprocessing, os
    print(list(map(fit, range(4))))
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(fit, range(4)))
        os.environ["NUMBA_NUM_THREADS"] = "1"
"""
    assert run(tmp_path, FITS + script).splitlines() == [str(expected)] * 3


def test_a_pickle_predicts_alike_in_a_new_process(tmp_path):
    X, y = np.arange(12.0)[:, None], ["n"] * 5 + ["y", "n"] + ["y"] * 5
    classes = [bn.Stumps(), bn.Predictors([lambda X: X[:, 0] > 4, lambda X: X[:, 0] > 5])]
    posts = [bn.full_bayes(each.tally(X, y), lam=lambda m: m / 6) for each in classes]
    (tmp_path / "saved").write_bytes(pickle.dumps((posts, X)))
    script = """
import pathlib, pickle
posts, X = pickle.loads(pathlib.Path("saved").read_bytes())
print([post.vote(X).tolist() for post in posts])
"""
    assert run(tmp_path, script).strip() == str([post.vote(X).tolist() for post in posts])


def test_a_small_exact_fit_loads_nothing_heavy(tmp_path):
    script = """
import sys
import bayesnoise as bn
X, y = [[0, 1], [1, 1], [1, 0], [0, 0], [1, 1]], [0, 1, 1, 1, 1]
for hypotheses in (bn.Stumps(), bn.Columns()):
    both = bn.compare(hypotheses.tally(X, y))
    repr(both), both["full_bayes"].predict(X), both["profile"].loo()
heavy = {"arviz", "dask", "matplotlib", "numba", "pandas", "pymc", "rich", "sklearn"}
print(sorted(heavy & set(sys.modules)))
"""
    assert run(tmp_path, script).strip() == "[]"


@pytest.mark.parametrize("user_cache_is_writable", [True, False])
def test_kernels_work_where_the_install_folder_cannot_be_written(tmp_path, user_cache_is_writable):
    package = tmp_path / "bayesnoise"
    shutil.copytree(Path(bn.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    # A file in a folder's place stops root too, which permission bits do not.
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    cache = tmp_path / "cache"
    (cache.mkdir if user_cache_is_writable else cache.touch)()
    script = """
import numpy as np
import bayesnoise as bn
from bayesnoise._classes.matrix.kernels import keyed_sums
tally = bn.Columns().tally(np.eye(5000, dtype=bool), np.arange(5000) < 7)
print(tally.spectrum.counts, len(keyed_sums.stats.cache_hits))
"""
    environment = {"XDG_CACHE_HOME": str(cache), "HOME": str(cache), "NUMBA_CACHE_DIR": ""}
    assert run(tmp_path, script, **environment).strip() == "[6 8] 0"
    if user_cache_is_writable:
        assert run(tmp_path, script, **environment).strip() == "[6 8] 1"


def test_a_kernel_is_compiled_again_when_anything_that_it_imports_changes(tmp_path):
    package = tmp_path / "toy"
    package.mkdir()
    sources = {
        "__init__": "",
        "unrelated": "",
        "sizes": "WIDTH = 4",
        "middle": "from toy import sizes\nAREA = sizes.WIDTH**2",
        "kernels": "from bayesnoise._base.jit import kernel\nfrom toy.middle import AREA\n"
        "@kernel()\ndef area():\n    return AREA",
    }
    for name, source in sources.items():
        (package / f"{name}.py").write_text(source)
    script = """
import toy.unrelated
from toy.kernels import area
print(area(), len(area.stats.cache_hits))
"""
    assert run(tmp_path, script).split() == ["16", "0"]
    (package / "unrelated.py").write_text("OTHER = 1")
    assert run(tmp_path, script).split() == ["16", "1"]
    (package / "sizes.py").write_text("WIDTH = 10")
    assert run(tmp_path, script).split() == ["100", "0"]


def test_an_interruption_ends_the_tasks_that_are_running(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    started, finished = threading.Event(), []

    def work(task):
        if task == "interrupt":
            started.wait()
            raise KeyboardInterrupt
        started.set()
        for _ in range(10_000):
            stop_if_interrupted()
            time.sleep(0.001)
        finished.append(task)

    with pytest.raises(KeyboardInterrupt):
        run_tasks(work, ["interrupt", "long"])
    assert not finished


def test_work_past_a_limit_is_refused_under_a_cap_on_memory(tmp_path):
    script = """
import resource
import psutil
import numpy as np
from scipy import sparse
import bayesnoise as bn

X = np.random.default_rng(0).random((2000, 5))
y = X[:, 0] > 0.5
stumps = bn.full_bayes(bn.Stumps().tally(X, y))
trees = bn.full_bayes(bn.Trees(2, cuts=10).tally(X, y))
stumps.to_arviz(draws=10)
wide = sparse.eye_array(2000, 150_000, format="csr")
held = psutil.Process().memory_info().vms
resource.setrlimit(resource.RLIMIT_AS, (held + 2**29,) * 2)
for call in (
    lambda: bn.tally_errors([1], 10**11),
    lambda: bn.Trees(7).tally(X, y),
    lambda: stumps.sample(10**10),
    lambda: stumps.to_arviz(draws=10**6, log_likelihood=True),
    lambda: bn.Stumps().tally(sparse.csr_array((2000, 10**7)), y),
    lambda: bn.Stumps().tally(wide, y),
    lambda: bn.Trees().tally(wide.astype(bool), y),
    lambda: bn.HalfSpaces().tally(wide, y),
    lambda: bn.Columns().tally(sparse.csr_array((2000, 10**6)), y),
    lambda: bn.HalfSpaces(particles=10**8).tally(X, y),
    lambda: bn.theory.WorstCase().tally(10**10),
):
    try:
        call()
    except ValueError:
        print("refused")
print(hasattr(trees, "probabilities"))
print(hasattr(bn.profile(bn.tally_errors([1], 10**10)), "error_distribution"))
# As floats these predictions would take 640 MB.
print(*bn.Columns().tally(wide[:, :40_000], y > 1).errors[1999:2001])
"""
    assert run(tmp_path, script).split() == ["refused"] * 11 + ["False", "False", "1", "0"]
