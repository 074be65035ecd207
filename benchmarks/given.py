"""Summing out all trees, against STreeD's search for one optimal tree and against a tally.

STreeD has one thread, so both sides of that comparison get one. Set NUMBA_NUM_THREADS to choose
the threads of the rest.
"""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from harness import parser, peak_megabytes, report, seconds, verdict
from pystreed import STreeDClassifier
from sklearn.datasets import make_classification

import bayesnoise as bn
from bayesnoise._base.threads import thread_count

SIZES = (1_000, 10_000)


def planted(m: int) -> tuple[np.ndarray, np.ndarray]:
    """Return 30 fair coins a row, labelled by a tree of depth 3 with a tenth flipped."""
    rng = np.random.default_rng(0)
    X = rng.random((m, 30)) < 0.5
    clean = np.where(X[:, 0], X[:, 1] ^ X[:, 2], X[:, 3] & X[:, 4])
    return X.astype(int), (clean ^ (rng.random(m) < 0.1)).astype(int)


def clusters(m: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the signs of 30 correlated columns, whose labels no small tree explains."""
    X, y = make_classification(m, 30, n_informative=8, n_redundant=8, flip_y=0.2, random_state=0)
    return (X > 0).astype(int), y


def flips(y: np.ndarray) -> np.ndarray:
    """Return log-likelihoods with another flip rate on every row."""
    rates = np.random.default_rng(1).uniform(0.02, 0.3, (len(y), 1))
    return np.log(np.where(y[:, None] == [0, 1], 1 - rates, rates))


def evidence_and_draws(X: np.ndarray, loglik: np.ndarray) -> list[Any]:
    return bn.given(bn.Trees(5), X, loglik).sample(200, rng=0)


def optimal_tree(X: np.ndarray, y: np.ndarray) -> STreeDClassifier:
    return STreeDClassifier(max_depth=5).fit(X, y)


def against_streed(sizes: list[int]) -> Iterator[list[Any]]:
    for m in sizes:
        for problem in (planted, clusters):
            X, y = problem(m)
            work = partial(evidence_and_draws, X, flips(y))
            time = seconds(work, 3)
            peer = seconds(partial(optimal_tree, X, y), 3 if m < 5_000 else 1, warm=False)
            memory = round(peak_megabytes(work))
            ratio = time / peer
            yield [problem.__name__, f"{m:,}", time, peer, ratio, memory, verdict(ratio <= 0.5)]


def against_tally() -> Iterator[list[Any]]:
    X, y = make_classification(1_000, 20, n_informative=5, flip_y=0.2, random_state=0)
    trees = partial(bn.Trees, 3, cuts=140)  # A new class each time, so that nothing is reused.
    loglik = flips(y)
    given = bn.given(trees(), X, loglik)
    drawn = given.draw_labels(1, np.random.default_rng(0))[0]
    trusted = loglik.copy()
    trusted[np.arange(50), 1 - drawn[:50]] = -np.inf
    cases = {
        "evidence, from new rows": lambda: bn.given(trees(), X, loglik),
        "evidence, on the same rows again": lambda: given.given(loglik),
        "the same, with 50 rows certain": lambda: given.given(trusted),
        "evidence and one draw": lambda: given.given(loglik).sample(rng=0),
        "evidence and its gradient": lambda: given.given(loglik).vote(given.prepared.rows),
    }
    tally = seconds(lambda: trees().tally(X, y), 9)
    for name, work in cases.items():
        time = seconds(work, 9)
        yield [name, time, tally, time / tally, verdict(time <= 1.5 * tally)]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="*", default=SIZES, help="the sizes to time")
    options = arguments.parse_args()
    report(
        f"One evaluation at depth 3, with 140 cuts and 1,000 rows; threads: {thread_count()}",
        ["work", "given, s", "tally, s", "ratio", "at most 1.5"],
        against_tally(),
    )
    with mock.patch.dict(os.environ, NUMBA_NUM_THREADS="1"):
        report(
            "Evidence and 200 draws at depth 5 on 30 binary columns, against STreeD; threads: 1",
            ["data", "rows", "given, s", "one optimal tree, s", "ratio", "MB", "at most 0.5"],
            against_streed(options.rows),
        )


if __name__ == "__main__":
    main()
