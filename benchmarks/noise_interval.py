"""How often the estimator's 95% intervals hold the share of wrong labels, in simulations.

Each table has 400 rows of 4 normal columns, whose true labels follow a random half-space. Between
5 and 25% of the labels are then made wrong, in one of four ways.
"""

import warnings

import numpy as np
import pandas as pd
from harness import parser, report

import bayesnoise as bn

ROWS = 400
COLUMNS = 4
CHECKS = 50
KINDS = ("random flips", "errors near the boundary", "a rule's threshold", "flips, and a leak")
# The leaking column is the given label, but for this share of the rows, which hides it from fit.
LEAK_ERRORS = 0.05


def simulate(kind: str, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows, their true labels and the given ones."""
    X = rng.normal(size=(ROWS, COLUMNS))
    direction = rng.normal(size=COLUMNS)
    margin = X @ direction / np.linalg.norm(direction)
    truth = margin > 0
    rate = rng.uniform(0.05, 0.25)
    if kind == "errors near the boundary":
        # Adding normal noise of deviation s changes the sign with probability arctan(s) / pi.
        return X, truth, margin + np.tan(np.pi * rate) * rng.normal(size=ROWS) > 0
    if kind == "a rule's threshold":
        return X, truth, margin > np.quantile(margin, 0.5 + rate)
    y = truth ^ (rng.random(ROWS) < rate)
    if kind == "flips, and a leak":
        X = np.column_stack([X, y ^ (rng.random(ROWS) < LEAK_ERRORS)])
    return X, truth, y


def trial(kind: str, rng: np.random.Generator) -> dict[str, float]:
    X, truth, y = simulate(kind, rng)
    share = np.mean(y != truth)
    clf = bn.NoisyLabelClassifier().fit(X, y)
    random_rate = clf.label_noise_.random_rate
    lower, upper = clf.noise_interval_
    rows = clf.label_noise_.to_check(CHECKS, rng=rng).index
    clf.fit(X, y, verified=pd.Series(truth)[rows])
    checked_lower, checked_upper = clf.noise_interval_
    return {
        "wrong labels": share,
        "random_rate covers": random_rate.lower <= share <= random_rate.upper,
        "no checks: covers": lower <= share <= upper,
        "no checks: lower end": lower,
        f"{CHECKS} checks: covers": checked_lower <= share <= checked_upper,
        f"{CHECKS} checks: width": checked_upper - checked_lower,
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--simulations", type=int, default=40, help="for each kind of error")
    simulations = arguments.parse_args().simulations
    warnings.simplefilter("ignore", bn.BayesNoiseWarning)
    rng = np.random.default_rng(0)
    means = {
        kind: pd.DataFrame([trial(kind, rng) for _ in range(simulations)]).mean() for kind in KINDS
    }
    table = pd.DataFrame(means).T
    report(
        f"The estimator's intervals in {simulations} simulations of each kind",
        ["errors", *table.columns],
        table.itertuples(),
    )
