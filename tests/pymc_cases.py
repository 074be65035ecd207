"""Problems shared by the tests of the PyMC models, the audit and the ArviZ export."""

import runpy
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import betaln

import bayesnoise as bn

ROOT = Path(__file__).parents[1]
QUIET = {"cores": 1, "progressbar": False, "compute_convergence_checks": False}


def thresholds(m=40, size=9, rate=0.2, seed=0):
    """Return the predictions of some thresholds on a line, and noisy labels from the middle one."""
    rng = np.random.default_rng(seed)
    x = rng.random(m)
    return x[:, None] > np.linspace(0.3, 0.7, size), (x > 0.5) ^ (rng.random(m) < rate)


def separated_modes():
    """Return two hypotheses, with a prior that leaves 0.9 of the posterior on the first."""
    errors, m = np.array([3, 114]), 569
    log_prior = np.log([0.9, 0.1]) - betaln(errors + 1, m - errors + 1)
    return bn.tally_errors(errors, m=m, log_prior=log_prior)


def separated_rows():
    """Return the class, the predictions and the labels behind `separated_modes`."""
    tally, y = separated_modes(), np.arange(569) % 2
    predictions = y[:, None] ^ (np.arange(569)[:, None] < tally.errors)
    return bn.Columns(log_prior=tally.log_prior), predictions, y


def enumerated(errors, m, lam=1.0, noise=None, top=0.5):
    """Return Q(h) under a uniform prior, and E[eta], from equation (15) on a grid."""
    eta = (np.arange(100_000) + 0.5) / 100_000 * top
    prior = ((1 - eta) ** lam + eta**lam) ** (-m / lam) * (1 if noise is None else noise.pdf(eta))
    k = np.asarray(errors)[:, None]
    joint = eta**k * (1 - eta) ** (m - k) * prior
    return joint.sum(1) / joint.sum(), joint.sum(0) @ eta / joint.sum()


def script(path, monkeypatch=None):
    """Return the names that a file of the repository defines."""
    if monkeypatch is not None:
        monkeypatch.syspath_prepend((ROOT / path).parent)
    return runpy.run_path(str(ROOT / path))


def unwarned(rule, *args, **kwargs):
    """Apply a rule to data on which it rightly warns."""
    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        return rule(*args, **kwargs)


def sites(m=30, seed=1):
    """Return two columns, each row's site, and labels that the two sites flip at 0.1 and 0.35."""
    rng = np.random.default_rng(seed)
    X, site = pd.DataFrame(rng.random((m, 2)), columns=["a", "b"]), np.arange(m) % 2
    flipped = rng.random(m) < np.array([0.1, 0.35])[site]
    return X, site, ((X["a"].to_numpy() > 0.5) ^ flipped).astype(int)


def stump_labels(X, new=None):
    """Return the labels that every stump on `X` gives to new rows, with a row for each stump."""
    above = []
    for name in X:
        values = np.unique(X[name])
        cuts = (values[1:] + values[:-1]) / 2
        above.append((X if new is None else new)[name].to_numpy() > cuts[:, None])
    return np.vstack([*above, *(~block for block in above)])


def by_group(labels, y, group, a=1, b=4):
    """Return Q(h), each group's E[eta] and the log evidence, for Beta(a, b) rates.

    `labels` has a row for each hypothesis, all equally likely, and a column for each entry of `y`.
    """
    members = np.equal.outer(group, np.unique(group)).astype(int)
    wrong, size = (labels != y) @ members, members.sum(axis=0)
    joint = np.exp((betaln(a + wrong, b + size - wrong) - betaln(a, b)).sum(axis=1))
    q = joint / joint.sum()
    return q, q @ ((a + wrong) / (a + b + size)), np.log(joint.mean())


def parallel_draws(draws, *, tune, step=lambda: None):
    """Sample the current model in two processes, and assert that serial chains start alike."""
    run = QUIET | {"tune": tune, "chains": 2, "random_seed": 0}
    parallel = pm.sample(draws, step=step(), **run | {"cores": 2})
    serial = pm.sample(10, step=step(), **run)
    for name, values in serial.posterior.items():
        np.testing.assert_allclose(values, parallel.posterior[name][:, :10])
    assert not np.isin(*parallel.posterior["eta"].to_numpy()).any()
    return parallel


def assert_mean(draws, expected):
    """Assert that a variable's draws have this mean, within four Monte Carlo standard errors."""
    values = draws.to_numpy().reshape(draws.sizes["chain"], draws.sizes["draw"], -1)
    for chains, mean in zip(np.moveaxis(values, -1, 0), np.atleast_1d(expected), strict=True):
        ess = float(az.ess(chains))
        assert ess > 50
        assert abs(chains.mean() - mean) < 4 * chains.std() / np.sqrt(ess)
