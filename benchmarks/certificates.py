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
# Bounds closer than this count as a tie.
TIE = 0.005


def trial(name: str, problem: Problem, rate: float, seed: int) -> list[dict[str, object]]:
    X, _, y = flipped(problem, rate, seed)
    m, matrix = round(0.8 * len(y)), numeric(X)
    cut = round(0.7 * m)
    forest = RandomForestClassifier(random_state=seed).fit(matrix[:cut], y[:cut])
    errors = np.count_nonzero(forest.predict(matrix[cut:m]) != y[cut:m])
    results = [(bn.bounds.binomial_tail(errors, m - cut), forest.predict(matrix[m:]))]

    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        ours = [
            bn.NoisyLabelClassifier(pilot=share, random_state=seed).fit(X[:m], y[:m])
            for share in (0.3, 0.7)
        ]
        # The trees alone need only their cuts from other rows.
        cut = m // 10
        trees = bn.Trees(3, cuts=60, reference=X[:cut].drop_duplicates())
        tally = trees.tally(X[cut:m], y[cut:m])
        ours += [bn.mdl(tally), bn.full_bayes(tally)]
        results += [(model.certificate().vote, model.predict(X[m:])) for model in ours]
    case = {"table": name, "flips": f"{rate:.0%}"}
    return [
        {**case, "route": route, "bound": bound, "error": np.mean(predicted != y[m:])}
        for route, (bound, predicted) in zip(ROUTES, results, strict=True)
    ]


def show(trials: pd.DataFrame) -> None:
    means = trials.pivot_table(["bound", "error"], ["table", "flips"], "route", sort=False)
    bounds, errors = means["bound"][list(ROUTES)], means["error"][list(ROUTES)]
    cells = bounds.map("{:.3f}".format) + errors.map(" ({:.3f})".format)
    rows = cells.reset_index().itertuples(index=False)
    report("Bound (test error)", ["table", "flips", *ROUTES], rows)

    gaps = bounds.sub(bounds[ROUTES[0]], axis=0)
    wins, losses = (gaps < -TIE).sum(), (gaps > TIE).sum()
    ties = len(gaps) - wins - losses
    columns = {"bound": bounds.mean(), "test error": errors.mean()}
    summary = pd.DataFrame({**columns, "wins": wins, "ties": ties, "losses": losses})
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
