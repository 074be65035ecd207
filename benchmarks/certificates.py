"""Bound and test error of each route to a certificate, beside a forest with a plain hold-out.

Each table is clean or has 10% of its labels flipped. Every route gets the first 80% of the rows,
and its error is measured on the noisy labels of the others, as its bound is. Delta is 0.05.
"""

import warnings

import numpy as np
import pandas as pd
from datasets import Problem, bundled, flipped, numeric, public
from harness import parser, report, verdict
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier

import bayesnoise as bn
from bayesnoise._base.threads import thread_count

RATES = (0.0, 0.1)
ROUTES = ("forest, hold-out", "pilot=0.3", "pilot=0.7", "MDL tree", "Bayes vote of trees")
PILOT_SHARES = (0.3, 0.7)
# Bounds closer than this count as a tie.
TIE = 0.005

# A route's bound, and its predictions on the test rows.
Outcome = tuple[float, np.ndarray]


def forest_with_hold_out(X: np.ndarray, y: np.ndarray, new: np.ndarray, seed: int) -> Outcome:
    """Fit on 70% of the rows, and bound the error by the binomial tail on the others."""
    cut = round(0.7 * len(y))
    forest = RandomForestClassifier(random_state=seed).fit(X[:cut], y[:cut])
    errors = np.count_nonzero(forest.predict(X[cut:]) != y[cut:])
    return bn.bounds.binomial_tail(errors, len(y) - cut), forest.predict(new)


def certified(X: pd.DataFrame, y: np.ndarray, new: pd.DataFrame, seed: int) -> list[Outcome]:
    """Return the outcome of each of the library's routes."""
    models = [
        bn.NoisyLabelClassifier(pilot=share, random_state=seed).fit(X, y) for share in PILOT_SHARES
    ]
    # The trees alone need only their cuts from other rows.
    cut = len(y) // 10
    trees = bn.Trees(3, cuts=60, reference=X[:cut].drop_duplicates())
    tally = trees.tally(X[cut:], y[cut:])
    models += [bn.mdl(tally), bn.full_bayes(tally)]
    return [(model.certificate().vote, model.predict(new)) for model in models]


def trial(name: str, problem: Problem, rate: float, seed: int) -> list[dict[str, object]]:
    X, _, y = flipped(problem, rate, seed)
    m = round(0.8 * len(y))
    matrix = numeric(X)
    outcomes = [forest_with_hold_out(matrix[:m], y[:m], matrix[m:], seed)]
    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        outcomes += certified(X[:m], y[:m], X[m:], seed)
    case = {"table": name, "flips": f"{rate:.0%}"}
    return [
        {**case, "route": route, "bound": bound, "error": np.mean(predicted != y[m:])}
        for route, (bound, predicted) in zip(ROUTES, outcomes, strict=True)
    ]


def show(trials: pd.DataFrame) -> None:
    means = trials.pivot_table(["bound", "error"], ["table", "flips"], "route", sort=False)
    bounds = means["bound"][list(ROUTES)]
    errors = means["error"][list(ROUTES)]
    cells = (100 * bounds).map("{:.1f}".format) + (100 * errors).map(" ({:.1f})".format)
    rows = cells.reset_index().itertuples(index=False)
    report("Bound (test error), in percent", ["table", "flips", *ROUTES], rows)

    gaps = bounds.sub(bounds[ROUTES[0]], axis=0)
    wins = (gaps < -TIE).sum()
    losses = (gaps > TIE).sum()
    summary = pd.DataFrame(
        {
            "bound": bounds.mean(),
            "test error": errors.mean(),
            "wins": wins,
            "ties": len(gaps) - wins - losses,
            "losses": losses,
        }
    )
    report("Means, and bounds against the hold-out", ["route", *summary], summary.itertuples())

    shares = 1 - losses[["pilot=0.3", "pilot=0.7"]] / len(gaps)
    rows = [
        [name, share, "at least 2/3", verdict(share >= 2 / 3)] for name, share in shares.items()
    ]
    report("Targets", ["route", "wins or ties", "target", "verdict"], rows)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    jobs = [
        delayed(trial)(name, problem, rate, seed)
        for name, problem in (public(options.data) if options.data else bundled())
        for rate in RATES
        for seed in range(options.seeds)
    ]
    show(pd.DataFrame([row for rows in Parallel(thread_count())(jobs) for row in rows]))
