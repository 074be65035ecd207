"""A flip rate for each of five sites: our two parts, beside a hand-written Categorical.

There are 1,000 rows of 10 columns, a threshold on one of them, and rates from 0.05 to 0.35 with
uniform priors. All three models sum or sample over the same stumps, with PyMC's default steps
and 4 serial chains. Each time is of a whole call, after a short one that fills PyTensor's caches.

Effective draws are the least bulk ESS over the five rates and the number of rows that h labels 1.
`summed_out` has only the rates. Errors are against enumeration, in which the rates integrate out.
"""

import logging
import time
from collections.abc import Callable
from typing import Any

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from harness import parser, report, verdict
from scipy.special import betainc, betaln, softmax

import bayesnoise as bn

ROWS, RATES, TARGET = 1000, np.array([0.05, 0.1, 0.2, 0.3, 0.35]), 50
QUIET = {"cores": 1, "random_seed": 0, "progressbar": False, "compute_convergence_checks": False}

rng = np.random.default_rng(0)
X, SITE = rng.random((ROWS, 10)), np.arange(ROWS) % len(RATES)
Y = ((X[:, 0] > 0.5) ^ (rng.random(ROWS) < RATES[SITE])).astype(int)
ORDERED = np.sort(X, axis=0)
CUTS = (ORDERED[1:] + ORDERED[:-1]) / 2
ABOVE = (CUTS.T[:, :, None] < X.T[:, None, :]).reshape(-1, ROWS)
LABELS = np.vstack([ABOVE, ~ABOVE]).astype("int8")


def by_hand(eta: Any) -> None:
    """Look each stump's labels up in a table that was made beforehand, which favours it."""
    stump = pm.Categorical("stump", p=np.full(len(LABELS), 1 / len(LABELS)))
    h = pm.Deterministic("h", pm.Data("labels", LABELS)[stump])
    pm.Bernoulli("y", pt.switch(h, 1 - eta, eta), observed=Y)


def clean_labels(eta: Any) -> None:
    bn.pymc.NoisyBernoulli("y", bn.pymc.CleanLabels("h", bn.Stumps(), X), eta, observed=Y)


def summed_out(eta: Any) -> None:
    loglik = pm.logp(bn.pymc.NoisyBernoulli.dist([0, 1], eta[:, None]), Y[:, None])
    bn.pymc.summed_out("h", bn.Stumps(), X, loglik)


def enumerated() -> tuple[np.ndarray, np.ndarray]:
    """Return the posterior mean of each rate, and of each row's clean label."""
    wrong = np.column_stack([(LABELS != Y)[:, s == SITE].sum(axis=1) for s in range(len(RATES))])
    a, b = 1 + wrong, 1 + np.bincount(SITE) - wrong
    below_half = betainc(a, b, 0.5)
    q = softmax((betaln(a, b) + np.log(below_half)).sum(axis=1))
    return q @ (a / (a + b) * betainc(a + 1, b, 0.5) / below_half), q @ LABELS


def run(likelihood: Callable[[Any], None], draws: int, chains: int) -> tuple[float, Any, pm.Model]:
    start = time.perf_counter()
    with pm.Model() as model:
        # Rates above 1/2 would add a mirrored mode, in which only the Categorical gets lost.
        likelihood(pm.Uniform("eta", 0, 0.5, shape=len(RATES))[SITE])
        idata = pm.sample(draws, tune=draws // 2, chains=chains, **QUIET)
    return time.perf_counter() - start, idata, model


def main() -> None:
    parser(__doc__).parse_args()
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    rates, votes = enumerated()
    rows, speeds = [], []
    for likelihood in (by_hand, clean_labels, summed_out):
        run(likelihood, draws=4, chains=1)
        seconds, idata, model = run(likelihood, draws=1000, chains=4)
        eta = idata.posterior["eta"].to_numpy()
        ess = of_eta = min(float(az.ess(eta[..., site])) for site in range(len(RATES)))
        if likelihood is summed_out:
            found = bn.pymc.vote(idata.sel(draw=slice(None, None, 10)), X, model=model)
        else:
            h = idata.posterior["h"].to_numpy()
            ess, found = min(ess, float(az.ess(h.sum(axis=2)))), h.mean(axis=(0, 1))
        errors = np.abs(eta.mean(axis=(0, 1)) - rates).max(), np.abs(found - votes).max()
        speeds.append((ess / seconds, of_eta / seconds))
        rows.append([likelihood.__name__, seconds, round(ess), ess / seconds, *errors])
    header = ["model", "seconds", "effective draws", "a second", "worst rate error", "vote error"]
    report(f"Five sites, {len(LABELS):,} stumps", header, rows)

    (least, of_eta), (_, summed) = np.array(speeds[1:]) / speeds[0]
    report(
        "Times the effective draws a second of the Categorical",
        ["model", "ratio", "target", "verdict"],
        [
            ["CleanLabels", round(least), TARGET, verdict(least >= TARGET)],
            ["CleanLabels, of the rates alone", round(of_eta), TARGET, verdict(of_eta >= TARGET)],
            ["summed_out, of the rates alone", round(summed), "none", ""],
        ],
    )


if __name__ == "__main__":
    main()
