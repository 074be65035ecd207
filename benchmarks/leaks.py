"""The estimator's checks for leaks: false warnings on sound tables, and planted leaks found.

Sound tables are those of the flip benchmark. Leaks are planted in them at 10% flips.
"""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from datasets import bundled, flipped, public
from harness import parser, report, verdict

import bayesnoise as bn
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.leaks import find_leaks
from bayesnoise._inputs.table import read_table

RATES = (0.0, 0.1, 0.2, 0.3)


def warns(X: pd.DataFrame, y: np.ndarray) -> bool:
    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        table = read_table(X)
    return bool(find_leaks(table, y, Groups(np.arange(len(y)))))


def planted(X: pd.DataFrame, y: np.ndarray) -> Iterator[tuple[str, pd.DataFrame, np.ndarray]]:
    rng = np.random.default_rng(0)
    rows = np.arange(len(y))
    by_label = np.argsort(y)
    yield "the label as text", X.assign(leak=np.where(y, "a", "b")), y
    yield "a gap for one label", X.assign(leak=np.where(y, np.nan, rng.random(len(y)))), y
    yield "a counter in a sorted file", X.iloc[by_label].assign(leak=rows), y[by_label]
    for name, copies in [("all rows twice", rows), ("a third of the rows twice", rows[::3])]:
        yield name, X.iloc[np.append(rows, copies)], y[np.append(rows, copies)]
    visits = rows[:150].repeat(4)
    numbers = X.select_dtypes("number").iloc[visits]
    blurred = numbers + rng.normal(size=numbers.shape) * 0.05 * numbers.std().to_numpy()
    yield "four similar rows a subject", X.iloc[visits].assign(**blurred), y[visits]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=5)
    options = arguments.parse_args()
    problems = dict([*(public(options.data) if options.data else ()), *bundled()])
    alarms = []
    misses = {}
    for name, problem in problems.items():
        for rate in RATES:
            for seed in range(options.seeds):
                X, _, y = flipped(problem, rate, seed)
                if warns(X, y):
                    alarms.append(f"{name} at {rate:.0%}")
        X, _, y = flipped(problem, 0.1, 0)
        for kind, rows, labels in planted(X, y):
            missed = misses.setdefault(kind, [])
            if not warns(rows, labels):
                missed.append(name)
    trials = len(problems) * len(RATES) * options.seeds
    row = [trials, len(alarms), ", ".join(alarms) or "-", "none", verdict(not alarms)]
    report("False leak warnings", ["sound tables", "warnings", "on", "target", "verdict"], [row])
    rows = [
        [kind, f"{len(problems) - len(missed)} of {len(problems)}", ", ".join(missed) or "-"]
        for kind, missed in misses.items()
    ]
    report("Planted leaks", ["leak", "found", "missed in"], rows)
