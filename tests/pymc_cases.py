"""Problems shared by the tests of the PyMC models, the audit and the ArviZ export."""

import runpy
import warnings
from pathlib import Path

import numpy as np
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
