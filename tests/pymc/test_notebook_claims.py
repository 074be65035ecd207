"""The central claims of the notebooks on PyMC, on other seeds than theirs."""

import json

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc_cases import QUIET, ROOT, separated_modes
from scipy import stats
from scipy.special import expit

import bayesnoise as bn


def test_02_most_chains_of_plain_nuts_miss_the_main_mode_and_agree():
    tally = separated_modes()
    with pm.Model():
        eta = pm.Uniform("eta", 0, 0.5)
        terms = tally.log_prior + tally.errors * pt.log(eta) + (569 - tally.errors) * pt.log1p(-eta)
        pm.Potential("likelihood", pt.logsumexp(terms))
        # Each chain has a seed and a starting point of its own.
        chains = pm.sample(150, tune=60, chains=6, random_seed=1, **QUIET).posterior["eta"].values
    missed = chains[chains.min(axis=1) > 0.1]
    assert len(missed) >= 4
    audit = bn.pymc.audit({"eta": missed}, bn.full_bayes(tally))
    assert audit.table["r_hat"]["eta"] < 1.05
    assert "has mass 0.900, but got 0.000" in audit.verdict


def clinics():
    """Return the names that the notebook's own cell of data defines."""
    cells = json.loads((ROOT / "examples/07_your_own_noise_model.ipynb").read_text())["cells"]
    (source,) = [text for cell in cells if "def simulate" in (text := "".join(cell["source"]))]
    names = {"np": np, "pd": pd, "bn": bn}
    exec(source, names)
    return names


def by_quadrature(rates, flips, sizes):
    """Return the mean rates and the leave-one-out score, given each clinic's count of flips.

    `rates` has a line for each equally likely (mu, tau), with equally likely rates along it.
    """

    def likelihood(flips, sizes):
        pairs = zip(flips, sizes, strict=True)
        return np.array([np.mean(rates**k * (1 - rates) ** (n - k), axis=1) for k, n in pairs])

    each = likelihood(flips, sizes)
    posterior = each.prod(axis=0) / each.prod(axis=0).sum()
    without_a_flip = likelihood(np.maximum(flips - 1, 0), sizes - 1) / each @ posterior
    without_another = likelihood(flips, sizes - 1) / each @ posterior
    score = -flips @ np.log(without_a_flip) - (sizes - flips) @ np.log(without_another)
    return likelihood(flips + 1, sizes + 1) / each @ posterior, score


def test_07_the_hierarchy_is_closest_to_the_rates_and_predicts_better_than_one_rate():
    names = clinics()
    nodes = (np.arange(25) + 0.5) / 25
    mu, z = stats.norm(-1, 1).ppf(nodes), stats.norm.ppf(nodes)
    hierarchy = mu[:, None, None] + stats.halfnorm.ppf(nodes[::2])[:, None] * z
    priors = {
        "pooled": expit(mu[:, None]) / 2,
        "separate": nodes[None] / 2,
        "hierarchical": expit(hierarchy.reshape(-1, len(z))) / 2,
    }
    closest = []
    for seed in range(1, 13):
        X, y = names["simulate"](seed)
        loglik = np.log(np.where(y[:, None] == [0, 1], 0.85, 0.15))
        flipped = bn.given(names["trees"], X, loglik).predict(X) != y
        flips = np.bincount(names["site"], flipped)
        fits = {name: by_quadrature(rates, flips, names["sizes"]) for name, rates in priors.items()}
        errors = {name: np.abs(fit[0] - names["true_rates"]).mean() for name, fit in fits.items()}
        closest.append(min(errors, key=errors.get))
        assert fits["hierarchical"][1] > fits["pooled"][1] + 5
        assert abs(fits["hierarchical"][1] - fits["separate"][1]) < 4
    assert closest.count("hierarchical") >= 10
