"""Exact draws and the library's samplers, beside the models that a PyMC user would write.

The problem is the demo's: breast-cancer data with 10% of the labels flipped, all stumps and
lambda = 1, with 4 chains of 1,000 draws. Each time is of a whole call, after one short run that
fills PyTensor's caches. The Categorical baseline gets the best of 3 calls and the exact draws the
best of 200, so that both span a second or more. No sampler makes the pointwise groups. Effective
draws are the least over h, its error count and eta, as the audit counts them.
"""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from harness import parser, report, seconds, verdict
from scipy.special import betaln
from sklearn.datasets import load_breast_cancer

import bayesnoise as bn

LIGHT = {"log_likelihood": False, "posterior_predictive": False}
QUIET = {"chains": 4, "random_seed": 0, "progressbar": False}


def stumps() -> tuple[np.ndarray, np.ndarray]:
    X, y = load_breast_cancer(return_X_y=True)
    return X, y ^ (np.random.default_rng(0).permutation(len(y)) < 0.1 * len(y))


def separated_modes() -> bn.Tally:
    """Return two hypotheses, with a prior that leaves 0.9 of the posterior on the first."""
    errors, m = np.array([3, 114]), 569
    log_prior = np.log([0.9, 0.1]) - betaln(errors + 1, m - errors + 1)
    return bn.tally_errors(errors, m=m, log_prior=log_prior)


def by_hand(errors: np.ndarray, m: int, *, summed: bool) -> pm.Model:
    """Return the model in plain PyMC. It is given the error counts, which favours it."""
    with pm.Model() as model:
        eta, k = pm.Uniform("eta", 0, 0.5), pt.as_tensor(errors.astype(np.int64))
        if not summed:
            k = k[pm.Categorical("h", p=np.full(len(errors), 1 / len(errors)))]
        terms = k * pt.log(eta) + (m - k) * pt.log1p(-eta)
        pm.Potential("likelihood", pt.logsumexp(terms) if summed else terms)
    return model


def timed(run: Callable[..., Any], repeats: int = 1) -> tuple[float, Any]:
    results = [run(draws=20)]
    return seconds(lambda: results.append(run(draws=1000)), repeats, warm=False), results[-1]


def main() -> None:
    parser(__doc__).parse_args()
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    X, y = stumps()
    tally = bn.Stumps().tally(X, y)
    post = bn.full_bayes(tally)

    def baseline(draws: int, summed: bool) -> Any:
        model = by_hand(tally.errors, len(y), summed=summed)
        return pm.sample(draws, tune=draws, model=model, **QUIET)

    def exact(groups: dict[str, bool] = LIGHT) -> Any:
        return bn.full_bayes(bn.Stumps().tally(X, y)).to_arviz(rng=0, **groups)

    methods = ("collapsed", "nuts", "smc")
    ours = partial(bn.pymc.sample, **LIGHT, **QUIET)
    results = {
        "by hand: Categorical, default pm.sample": timed(partial(baseline, summed=False), 3),
        "by hand: h summed out, NUTS (eta only)": timed(partial(baseline, summed=True)),
        **{f"sample, {name}": timed(partial(ours, tally, method=name)) for name in methods},
        "tally, full Bayes and to_arviz": (seconds(exact, 200), exact()),
    }
    rows, speeds = [], []
    for name, (time_taken, idata) in results.items():
        audit = bn.pymc.audit(idata, post)
        ess = audit.table["ess"].min()
        speeds.append(ess / time_taken)
        rows.append([name, time_taken, round(ess), speeds[-1], audit.total_variation, audit.ok])
    header = ["sampler", "seconds", "effective draws", "a second", "total variation", "audit ok"]
    report(f"{len(tally.errors):,} stumps", header, rows)

    # ArviZ's ESS of eta alone is the measure that is kindest to the baseline.
    of_eta = [bn.pymc.audit(d, post).table.ess.get("eta") / t for t, d in results.values()]
    targets = [
        ("time of exact draws, tally included", rows[0][1] / rows[-1][1], 500),
        ("default sampler, effective draws a second", speeds[2] / speeds[0], 20),
        ("the same, of eta alone", of_eta[2] / of_eta[0], 20),
    ]
    report(
        "Times better than the Categorical baseline",
        ["measure", "ratio", "target", "verdict"],
        [(name, round(ratio), goal, verdict(ratio >= goal)) for name, ratio, goal in targets],
    )

    light, whole = seconds(exact, 100), seconds(partial(exact, {}), 100)
    report(
        "Tally, full Bayes and to_arviz, with and without its default groups of draws by rows",
        ["seconds with", "seconds without", "ratio", "at most", "verdict"],
        [[whole, light, whole / light, 5, verdict(whole <= 5 * light)]],
    )

    two, rows = separated_modes(), []
    for name in methods:
        idata = ours(two, method=name)
        audit = bn.pymc.audit(idata, bn.full_bayes(two))
        rows.append(
            [name, float((idata.posterior["h"] == 0).mean()), audit.table.r_hat["eta"], audit.ok]
        )
    report("Separated modes", ["method", "mass found (truth 0.9)", "R-hat", "audit ok"], rows)


if __name__ == "__main__":
    main()
