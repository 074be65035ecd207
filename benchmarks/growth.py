"""How time and memory grow at ten times the rows, hypotheses or draws, for the listable classes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from harness import parser, peak_megabytes, report, seconds

import bayesnoise as bn


def data(rows: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, width), dtype=np.float32)
    return X, (X[:, 0] > 0) ^ (rng.random(rows) < 0.1)


def fit(hypotheses: Any, X: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    return lambda: bn.full_bayes(hypotheses.tally(X, y)).vote(X)


def columns(rows: int, width: int) -> Callable[[], Any]:
    X, y = data(rows, width)
    return fit(bn.Columns(), X > 0, y)


def predictors(rows: int, width: int) -> Callable[[], Any]:
    rules = [lambda X, t=t: X[:, 0] > t for t in np.linspace(-2, 2, width)]
    return fit(bn.Predictors(rules), *data(rows, 1))


def stumps(rows: int, width: int, bounds: Any = None) -> Callable[[], Any]:
    return fit(bn.Stumps(bounds=bounds), *data(rows, width))


def counts(size: int) -> Callable[[], Any]:
    errors = np.random.default_rng(0).binomial(1000, 0.3, size)
    return lambda: bn.full_bayes(bn.tally_errors(errors, 1000)).probabilities


def draws(size: int) -> Callable[[], Any]:
    return partial(bn.full_bayes(bn.Stumps().tally(*data(1000, 10))).sample, size, rng=0)


CASES: dict[str, Callable[[int], Callable[[], Any]]] = {
    "Columns, from 10,000 rows by 2,000": lambda n: columns(10_000 * n, 2000),
    "Columns, from 2,000 hypotheses": lambda n: columns(10_000, 2000 * n),
    "Predictors, from 10,000 rows by 200": lambda n: predictors(10_000 * n, 200),
    "Predictors, from 200 hypotheses": lambda n: predictors(10_000, 200 * n),
    "Stumps, from 20,000 rows by 10": lambda n: stumps(20_000 * n, 10),
    "Stumps, from 10 columns": lambda n: stumps(20_000, 10 * n),
    "Stumps with bounds, from 20,000 rows": lambda n: stumps(20_000 * n, 10, (-4, 4)),
    "tally_errors, from 10^6 hypotheses": lambda n: counts(10**6 * n),
    "Draws of stumps, from 10^5": lambda n: draws(10**5 * n),
}


def main() -> None:
    parser(__doc__).parse_args()
    rows = []
    for name, case in CASES.items():
        usual = case(1)
        time = seconds(usual, 3)
        memory = peak_megabytes(usual)
        large = case(10)
        rows.append([name, time, seconds(large, 3) / time, memory, peak_megabytes(large) / memory])
    header = ["tally, posterior and vote", "s", "growth of time", "MB", "growth of memory"]
    report("Ten times the size", header, rows)


if __name__ == "__main__":
    main()
