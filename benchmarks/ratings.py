"""`NoisyRatings` beside the same model written by hand, and two published analyses.

The model by hand sums the true class out in a `Potential`, and looks up only the ratings that were
made. Both models have the same Dirichlet priors, and run `pm.sample` with the default draws in two
serial chains. Each time is of a whole call, after a short one that fills PyTensor's caches. The
effective draws are the median bulk ESS over the matrices' cells.

With --data, the anaesthesia ratings are read from published/anaesthesia.csv.
"""

import logging
import runpy
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from harness import parser, report, verdict

import bayesnoise as bn

MODELS = Path(__file__).parents[1] / "models"
RUN = {"cores": 1, "random_seed": 0, "progressbar": False, "compute_convergence_checks": False}
# Rows, raters, classes, and the share of ratings that exist.
CASES = {
    "3 tests of 2,000 people": (2000, 3, 2, 1.0),
    "5 raters, 4 classes, 100 rows": (100, 5, 4, 1.0),
    "20 raters, each on a fifth of 500 rows": (500, 20, 3, 0.2),
}
# The shares in the README of the R package rater.
ANAESTHESIA_SHARES = [0.376, 0.407, 0.143, 0.074]


def simulate(rows: int, raters: int, classes: int, rated: float) -> np.ndarray:
    rng = np.random.default_rng(0)
    truth = rng.integers(classes, size=(rows, 1))
    careful = rng.random((rows, raters)) < rng.uniform(0.6, 0.9, raters)
    ratings = np.where(careful, truth, rng.integers(classes, size=(rows, raters)))
    return np.where(rng.random((rows, raters)) < rated, ratings, -1)


def by_hand(shares: Any, confusion: Any, ratings: np.ndarray) -> None:
    row, rater = np.nonzero(ratings >= 0)
    of_rating = pt.log(confusion)[rater, :, ratings[row, rater]]
    of_row = pt.zeros((len(ratings), shares.shape[0]))[row].inc(of_rating)
    pm.Potential("y", pt.logsumexp(pt.log(shares) + of_row, axis=1))


def ours(shares: Any, confusion: Any, ratings: np.ndarray) -> None:
    bn.pymc.NoisyRatings("y", shares, confusion, observed=ratings)


def speed(
    likelihood: Callable[..., None], ratings: np.ndarray, **options: int
) -> tuple[Any, float]:
    """Return the matrices' draws, and the seconds that building and sampling took."""
    classes = ratings.max() + 1
    start = time.perf_counter()
    with pm.Model():
        shares = pm.Dirichlet("shares", np.full(classes, 3.0))
        shape = (ratings.shape[1], classes, classes)
        confusion = pm.Dirichlet("confusion", 1 + 4 * np.eye(classes), shape=shape)
        likelihood(shares, confusion, ratings)
        idata = pm.sample(init="adapt_diag", **RUN, **options)
    return idata.posterior["confusion"], time.perf_counter() - start


def speed_rows() -> list[list[object]]:
    rows = []
    for name, case in CASES.items():
        ratings = simulate(*case)
        rates = []
        for likelihood in (by_hand, ours):
            speed(likelihood, ratings, draws=4, tune=4, chains=1)
            draws, seconds = speed(likelihood, ratings, chains=2)
            rates.append(float(az.ess(draws.to_dataset())["confusion"].median()) / seconds)
        ratio = rates[1] / rates[0]
        rows.append(
            [name, round(rates[0]), round(rates[1]), f"{ratio:.2f} ({verdict(ratio >= 1)})"]
        )
    return rows


def santa_clara_rows() -> list[list[object]]:
    script = runpy.run_path(str(MODELS / "prevalence.py"))
    with script["build_model"](**script["SANTA_CLARA"]):
        idata = pm.sample(chains=4, target_accept=0.95, **RUN)
    by_chain = np.array([az.hdi(chain, 0.95) for chain in idata.posterior["prevalence"].values])
    errors = by_chain.std(axis=0, ddof=1) / 2
    ends = zip(("lower", "upper"), (0.0, 0.018), by_chain.mean(axis=0), errors, strict=True)
    return [[f"Santa Clara, {end} end of the shortest 95% interval", *rest] for end, *rest in ends]


def anaesthesia_rows(data: Path) -> list[list[object]]:
    build_model = runpy.run_path(str(MODELS / "dawid_skene.py"))["build_model"]
    with build_model(pd.read_csv(data / "published" / "anaesthesia.csv")):
        shares = pm.sample(chains=2, init="adapt_diag", **RUN).posterior["shares"]
    means = shares.mean(("chain", "draw")).values
    errors = az.mcse(shares.to_dataset())["shares"].values
    lines = enumerate(zip(ANAESTHESIA_SHARES, means, errors, strict=True), 1)
    return [[f"anaesthesia, share of class {k}", *figures] for k, figures in lines]


def main() -> None:
    data = parser(__doc__).parse_args().data
    logging.getLogger("pymc").setLevel(logging.CRITICAL)
    published = santa_clara_rows() + (anaesthesia_rows(data) if data else [])
    report("Published analyses", ["figure", "published", "here", "Monte Carlo error"], published)
    header = ["ratings", "by hand", "NoisyRatings", "ratio (1+)"]
    report("Effective draws a second", header, speed_rows())


if __name__ == "__main__":
    main()
