"""All trees, exactly, against one fit of a random forest on the same threads.

Set NUMBA_NUM_THREADS to choose the threads of both. With --data, MONK's third problem is run too,
and deep trees' vote from draws is set against their exact vote.
"""

import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from harness import parser, peak_megabytes, report, seconds, verdict
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

import bayesnoise as bn
from bayesnoise._base.threads import thread_count

SIZES = (400, 5_000, 50_000)
MONKS_FLIPS = {3, 20, 63, 66, 67, 109}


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


def against_forest(sizes: list[int]) -> Iterator[list[Any]]:
    others = ((3, 140, "sqrt"), (4, 50, 1.0))
    cases = [(f"{m:,} by 20", problem(m), others) for m in sizes]
    for name, (X, y, new), more in (*cases, ("8,000 by 130, binary", binary_problem(), ())):
        peer = seconds(partial(forest, X, y, new), repeats(len(y)), warm=False)
        for depth, cuts, lam in ((3, 140, 1.0), *more):
            trees = bn.Trees(depth, cuts=cuts)
            steps = (time_steps(trees, X, y, new, lam) for _ in range(repeats(len(y))))
            tally, posterior, voting = np.min(list(steps), axis=0)
            ratio = (tally + posterior + voting) / peer
            row = [name, depth, lam, ratio * peer, peer, ratio, "", voting / tally, "", ""]
            if depth == 3 and lam == 1:
                memory = peak_megabytes(partial(vote, trees, X, y, new))
                row[6] = verdict(ratio <= 0.35 and memory < 1000)
                row[8:] = verdict(voting <= tally), round(memory)
            yield row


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
        slow, fast = voted - start, (perf_counter() - voted) / len(drawn)
        yield [name, depth, slow, fast, slow / fast, exact, np.mean(drawn), np.std(drawn, ddof=1)]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", default=SIZES, help="the sizes to time")
    options = arguments.parse_args()
    warnings.simplefilter("ignore", bn.BayesNoiseWarning)
    vote(bn.Trees(), *problem(100))
    forest(*problem(100))
    header = ["rows", "depth", "lambda", "trees, s", "forest, s", "ratio", "0.35 and 1 GB"]
    report(
        f"Tally, posterior and vote, against a 100-tree forest; threads: {thread_count()}",
        [*header, "vote / tally", "at most 1", "MB"],
        against_forest(options.rows),
    )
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
