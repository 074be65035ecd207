"""All trees, exactly, against one fit of a random forest on the same threads.

Set NUMBA_NUM_THREADS to choose the threads of both. With --data, MONK's third problem is run too.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from harness import parser, peak_megabytes, report, seconds, verdict
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

import bayesnoise as bn
from bayesnoise._base.threads import thread_count

SIZES = (400, 5_000, 50_000)
MONKS_FLIPS = {3, 20, 63, 66, 67, 109}


def problem(m: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return m rows of 20 columns with a tenth of their labels flipped, and m rows to predict."""
    X, y = make_classification(2 * m, 20, n_informative=5, flip_y=0.2, random_state=0)
    return X[:m], y[:m], X[m:]


def vote(trees: bn.Trees, X: Any, y: Any, new: Any, lam: float | str = 1.0) -> np.ndarray:
    return bn.full_bayes(trees.tally(X, y), lam=lam).vote(new)


def forest(X: Any, y: Any, new: Any) -> np.ndarray:
    model = RandomForestClassifier(100, n_jobs=thread_count(), random_state=0)
    return model.fit(X, y).predict_proba(new)


def timed(work: Callable[[], Any], m: int) -> float:
    return seconds(work, repeats=max(1, min(7, 15_000 // m)), warm=False)


def against_forest(sizes: list[int]) -> Iterator[list[Any]]:
    for m in sizes:
        data = problem(m)
        peer = timed(partial(forest, *data), m)
        for depth, cuts, lam in ((3, 140, 1.0), (3, 140, "sqrt"), (4, 50, 1.0)):
            work = partial(vote, bn.Trees(depth, cuts=cuts), *data, lam)
            time, memory = timed(work, m), peak_megabytes(work)
            targets = depth == 3 and lam == 1
            result = verdict(time <= peer / 2 and memory < 1000) if targets else "no target"
            yield [f"{m:,}", depth, cuts, lam, time, peer, time / peer, round(memory), result]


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
    folder = folder / "tabular" if (folder / "tabular").is_dir() else folder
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


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=SIZES, help="the sizes to time")
    options = arguments.parse_args()
    warnings.simplefilter("ignore", bn.BayesNoiseWarning)
    vote(bn.Trees(), *problem(100))
    forest(*problem(100))
    report(
        f"Tally, posterior and vote, against a 100-tree forest; threads: {thread_count()}",
        ["rows", "depth", "cuts", "lambda", "trees, s", "forest, s", "ratio", "MB", "0.5 and 1 GB"],
        against_forest(options.rows),
    )
    header = ["ten times the", "time grows", "limit", "memory grows", "limit", "verdict"]
    report("Growth of the trees' cost", header, growth())
    if options.data is None:
        print("\nMONK's-3 is left out: it needs --data.")
    else:
        header = ["columns read as", "flips among the first 6", "test accuracy", "6 and 0.97"]
        report("Trees on MONK's-3", header, monks(options.data))


if __name__ == "__main__":
    main()
