"""All trees, exactly, against one fit of a random forest on the same threads.

Set NUMBA_NUM_THREADS to choose the threads of both. Each table names the vector instructions that
the kernels were compiled to. On a processor with AVX-512, the depth-3 trees and the first fit are
timed again with AVX2 alone, in a process of their own. With --data, MONK's third problem is run
too, and deep trees' vote from draws is set against their exact vote.
"""

import os
import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numba
import numpy as np
import pandas as pd
from harness import parser, peak_megabytes, report, seconds, verdict
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import bayesnoise as bn
from bayesnoise._base.threads import thread_count
from bayesnoise._classes.trees.vectors import load, pointers, store

SIZES = (400, 5_000, 50_000)
MONKS_FLIPS = {3, 20, 63, 66, 67, 109}
# The registers of each set of x86 instructions, from the widest.
REGISTERS = {"zmm": "AVX-512", "ymm": "AVX2", "xmm": "SSE"}
# LLVM's name for every x86 processor with AVX2, and none of this one's further features.
ONLY_AVX2 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": ""}
FIRST_FIT = """
import bayesnoise as bn
from sklearn.datasets import load_breast_cancer
X, y = load_breast_cancer(return_X_y=True)
bn.NoisyLabelClassifier().fit(X, y)
"""


@cache
def vector_path() -> str:
    """Name the instructions that strips compile to in this process, from the machine code."""

    @numba.njit("void(float64[::1])")
    def square(array: np.ndarray) -> None:
        values = pointers(array)
        store(values, 0, load(values, 0) * load(values, 0))

    code = square.inspect_asm(square.signatures[0])
    used = [name for register, name in REGISTERS.items() if re.search(f"mulpd.*%{register}", code)]
    return used[0] if used else "not x86"


def setting() -> str:
    return f"path: {vector_path()}; threads: {thread_count()}"


def problem(m: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return m rows of 20 columns with a tenth of their labels flipped, and m rows to predict."""
    X, y = make_classification(2 * m, 20, n_informative=5, flip_y=0.2, random_state=0)
    return X[:m], y[:m], X[m:]


def binary_problem() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return 8,000 rows of 130 binary columns with 15% flips, and as many rows to predict."""
    X, y = make_classification(16_000, 130, flip_y=0.3, random_state=0)
    return X[:8_000] > 0, y[:8_000], X[8_000:] > 0


def vote(trees: bn.Trees, X: Any, y: Any, new: Any, lam: float | str = 1.0) -> np.ndarray:
    return bn.full_bayes(trees.tally(X, y), lam=lam).vote(new)


def forest(X: Any, y: Any, new: Any) -> np.ndarray:
    model = RandomForestClassifier(100, n_jobs=thread_count(), random_state=0)
    return model.fit(X, y).predict_proba(new)


def time_steps(trees: bn.Trees, X: Any, y: Any, new: Any, lam: float | str) -> np.ndarray:
    """Return the seconds of the tally, of the posterior and of the vote."""
    start = perf_counter()
    tally = trees.tally(X, y)
    tallied = perf_counter()
    post = bn.full_bayes(tally, lam=lam)
    solved = perf_counter()
    post.vote(new)
    return np.diff([start, tallied, solved, perf_counter()])


def repeats(m: int) -> int:
    return max(1, min(7, 16_000 // m))


def against_forest(sizes: list[int], only_default: bool) -> Iterator[list[Any]]:
    others = [] if only_default else [(bn.Trees(), "sqrt"), (bn.Trees(4, cuts=50), 1.0)]
    cases = [(f"{m:,} by 20", problem(m), others) for m in sizes]
    cases.append(("8,000 by 130, binary", binary_problem(), []))
    for name, (X, y, new), more in cases:
        runs = repeats(len(y))
        peer = seconds(partial(forest, X, y, new), runs, warm=False)
        for trees, lam in [(bn.Trees(), 1.0), *more]:
            steps = np.min([time_steps(trees, X, y, new, lam) for _ in range(runs)], axis=0)
            tally, _, voting = steps
            ratio = steps.sum() / peer
            row = [name, trees.depth, lam, steps.sum(), peer, ratio, "", voting / tally, "", ""]
            if trees.depth == 3 and lam == 1:
                memory = peak_megabytes(partial(vote, trees, X, y, new))
                row[6] = verdict(ratio <= 0.3 and memory < 1000)
                row[8:] = verdict(voting <= tally), round(memory)
            yield row


def first_fit() -> Iterator[list[Any]]:
    """Time a whole process with an empty Numba cache, and then with the cache that it left."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder}
        command = [sys.executable, "-c", FIRST_FIT]
        run = partial(subprocess.run, command, env=environment, check=True)
        first = seconds(run, 1, warm=False)
        later = seconds(run, 2, warm=False)
    yield [first, later, first / later, verdict(first <= 3 * later)]


def growth() -> Iterator[list[Any]]:
    """Make one thing ten times as large at a time. Each limit is what the method needs."""
    X, y, _ = problem(2_000)
    post = bn.full_bayes(tally := bn.Trees().tally(X, y))
    fits = (partial(vote, bn.Trees(), *problem(m)) for m in (2_000, 20_000))
    draws = (partial(post.sample, n, rng=0) for n in (4_000, 40_000))
    votes = (partial(post.vote, problem(n)[2]) for n in (10_000, 100_000))
    tilts = [bn.profile(tally, lam=lam).error_distribution for lam in np.geomspace(1, 4, 10)]
    batches = (partial(tally.label_mass, X, np.array(tilts[-r:])) for r in (1, 10))
    cases = {
        "training rows, from 2,000": (*fits, 100),
        "draws, from 4,000": (*draws, 10),
        "rows to predict, from 10,000": (*votes, 10),
        "weightings in one pass, from 1": (*batches, 10),
    }
    for name, (small, large, limit) in cases.items():
        time = seconds(large, 3, warm=False) / seconds(small, 3)
        memory = peak_megabytes(large) / peak_megabytes(small)
        # A fifth is allowed for the noise of timing and the garbage collector.
        yield [name, time, limit, memory, 10, verdict(time <= 1.2 * limit and memory <= 12)]


def monks(folder: Path) -> Iterator[list[Any]]:
    train, test = (
        pd.read_csv(folder / f"monks-3.{part}", header=None, comment="@")
        for part in ("train", "test")
    )
    y, truth = train.pop(0), test.pop(0)
    for kind in ("category", "int"):
        post = bn.full_bayes(bn.Trees().tally(train.astype(kind), y))
        found = len(MONKS_FLIPS & set(np.argsort(-np.asarray(post.flip_probability()))[:6]))
        right = float(np.mean(post.predict(test.astype(kind)) == truth))
        result = verdict(found == 6 and right >= 0.97) if kind == "category" else "no target"
        yield [kind, found, right, result]


def from_draws(folder: Path) -> Iterator[list[Any]]:
    """Train on 70% of the rows with a tenth of their labels flipped, and test on clean labels."""
    for name, file, cuts, depth in (
        ("tic-tac-toe", "tic-tac-toe.data", 27, 4),
        ("tic-tac-toe", "tic-tac-toe.data", 27, 5),
        ("banknotes", "banknote_authentication.csv", 50, 4),
        ("Pima", "pima-indians-diabetes.csv", 50, 4),
    ):
        X = pd.read_csv(folder / file, header=None)
        labels = X.pop(X.columns[-1])
        X, new, y, truth = train_test_split(X, labels == labels[0], test_size=0.3, random_state=0)
        flips = np.random.default_rng(0).random(len(y)) < 0.1
        post = bn.full_bayes(bn.Trees(depth, cuts=cuts).tally(X, y ^ flips))
        post.sample(1, rng=0)  # Loads the kernels that draw.
        start = perf_counter()
        exact = 100 * np.mean(post.predict(new) != truth)
        voted = perf_counter()
        drawn = [100 * np.mean(post.vote_estimate(new, rng=i).labels != truth) for i in range(5)]
        slow = voted - start
        fast = (perf_counter() - voted) / len(drawn)
        yield [name, depth, slow, fast, slow / fast, exact, np.mean(drawn), np.std(drawn, ddof=1)]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=SIZES, help="the sizes to time")
    arguments.add_argument(
        "--only-default", action="store_true", help="time only the default trees and the first fit"
    )
    options = arguments.parse_args()
    warnings.simplefilter("ignore", bn.BayesNoiseWarning)
    vote(bn.Trees(), *problem(100))
    forest(*problem(100))
    header = ["rows", "depth", "lambda", "trees, s", "forest, s", "ratio", "0.3 and 1 GB"]
    report(
        f"Tally, posterior and vote, against a 100-tree forest; {setting()}",
        [*header, "vote / tally", "at most 1", "MB"],
        against_forest(options.rows, options.only_default),
    )
    header = ["first process, s", "a later one, s", "ratio", "at most 3"]
    report(f"The estimator's first fit, which compiles the trees; {setting()}", header, first_fit())
    if options.only_default:
        return
    if vector_path() == "AVX-512":
        command = [sys.executable, __file__, "--only-default", "--rows", *map(str, options.rows)]
        subprocess.run(command, env=os.environ | ONLY_AVX2, check=True)
    header = ["ten times the", "time grows", "limit", "memory grows", "limit", "verdict"]
    report("Growth of the trees' cost", header, growth())
    if options.data is None:
        print("\nMONK's-3 and the vote from draws are left out: they need --data.")
        return
    folder = options.data / "tabular" if (options.data / "tabular").is_dir() else options.data
    header = ["columns read as", "flips among the first 6", "test accuracy", "6 and 0.97"]
    report("Trees on MONK's-3", header, monks(folder))
    header = ["data", "depth", "exact, s", "draws, s", "speed-up", "exact error, %"]
    report("The vote of 200 draws", [*header, "draws' error, %", "its sd"], from_draws(folder))


if __name__ == "__main__":
    main()
