"""A flip rate for each of 100 groups: the exact rules, beside sampling the same model in PyMC.

There are 1,501 rows of 10 columns, and so 30,000 stumps. The rules' time covers the tally, all four
rules, and every rule's rates and votes. The sampler's is one call of `pm.sample` with `CleanLabels`
and the default draws, in two serial chains, after a short call that fills PyTensor's caches.

The rules do most work when the labels are noise, since empirical Bayes can then rule out no stump.

The last table draws the truth from 40 thresholds on one column, and each group's rate from
U(0, 1/2), and counts how often each rule's 90% credible set holds the true threshold.
"""

import logging
import warnings
from typing import Any

import numpy as np
import pymc as pm
from harness import parser, peak_megabytes, report, seconds, verdict

import bayesnoise as bn

ROWS = 1501
GROUPS = 100
TARGET = 20
# The numbers of rows and of groups at which coverage is measured.
SIZES = [(60, 1), (60, 5), (60, 15), (60, 30), (300, 100)]
THRESHOLDS = np.linspace(0, 1, 40)

rng = np.random.default_rng(0)
X = rng.random((ROWS, 10))
SITE = rng.integers(GROUPS, size=ROWS)
Y = ((X[:, 0] > 0.5) ^ (rng.random(ROWS) < rng.uniform(0, 0.5, GROUPS)[SITE])).astype(int)
COINS = rng.integers(2, size=ROWS)


def exact(y: np.ndarray) -> dict[str, tuple[Any, np.ndarray]]:
    rules = bn.compare(bn.Stumps().tally(X, y), groups=SITE)
    return {rule: (post.rates, post.vote(X)) for rule, post in rules.items()}


def sampled(**options: int) -> Any:
    with pm.Model():
        eta = pm.Uniform("eta", 0, 0.5, shape=GROUPS)
        h = bn.pymc.CleanLabels("h", bn.Stumps(), X)
        bn.pymc.NoisyBernoulli("y", h, eta[SITE], observed=Y)
        quiet = {"progressbar": False, "compute_convergence_checks": False}
        return pm.sample(cores=1, random_seed=0, **quiet, **options).posterior


def coverage_row(m: int, groups: int) -> list[object]:
    table = bn.theory.coverage(
        bn.Columns(),
        m,
        rows=lambda m, rng: rng.random((m, 1)) > THRESHOLDS,
        groups=groups,
        replicates=500,
        rng=0,
        progress=False,
    )
    cells = [f"{row.coverage:.2f} ({row.coverage_se:.2f})" for row in table.itertuples()]
    return [m, groups, *cells, f"{table['eta_is_zero'][1]:.2f}"]


def main() -> None:
    parser(__doc__).parse_args()
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    warnings.simplefilter("ignore", bn.BayesNoiseWarning)
    sampled(draws=4, tune=4, chains=1)
    runs = []
    peer = seconds(lambda: runs.append(sampled(chains=2)), 1, warm=False)
    # The least that a table of every stump's label for every row would take, at a byte a cell.
    table = len(bn.Stumps().tally(X, Y).errors) * ROWS / 1e6
    rows = []
    for name, y in (("a threshold, with flips", Y), ("coin tosses", COINS)):
        ours = seconds(lambda y=y: exact(y), 3)
        peak = peak_megabytes(lambda y=y: exact(y))
        faster = f"{peer / ours:.0f} ({verdict(peer / ours >= TARGET)})"
        rows.append([name, ours, faster, f"{peak:.0f} ({verdict(peak < table)})"])
    header = ["labels", "s", f"times faster ({TARGET}+)", f"peak MB (under {table:.0f})"]
    report(f"Four rules on 30,000 stumps in 100 groups; sampling takes {peer:.1f} s", header, rows)

    rates, votes = exact(Y)["full_bayes"]
    means = runs[0].mean(("chain", "draw"))
    gaps = [np.abs(means["eta"].values - rates).max(), np.abs(means["h"].values - votes).max()]
    header = ["of 100 rates", f"of {ROWS:,} votes"]
    report("The largest gap between full Bayes and the sampler's means", header, [gaps])

    header = ["rows", "groups", "full Bayes", "empirical Bayes", "profile", "rates fitted as 0"]
    rows = [coverage_row(m, groups) for m, groups in SIZES]
    report("Coverage of 90% credible sets, with its standard error", header, rows)


if __name__ == "__main__":
    main()
