"""Half-spaces against `pm.sample_smc` and a run ten times as long, and their growth with rows."""

import logging
import time
import warnings
from functools import partial

import numpy as np
import pymc as pm
from harness import parser, peak_megabytes, report, seconds, verdict
from scipy.special import logsumexp
from scipy.stats import zscore
from sklearn.datasets import load_breast_cancer

import bayesnoise as bn
from bayesnoise._base.threads import thread_count

SEEDS = range(3)


def log_evidence(X: np.ndarray, y: np.ndarray, seed: int, length: int = 1) -> float:
    prior = bn.HalfSpaces(particles=length * bn.HalfSpaces().particles)
    return bn.full_bayes(prior.tally(X, y, rng=seed)).log_evidence


def pymc_log_evidence(X: np.ndarray, y: np.ndarray) -> float:
    """Run PyMC's sampler with its defaults on the same prior, likelihood and cores."""
    m, d = X.shape
    with pm.Model():
        w = pm.Normal("w", shape=d)
        b = pm.Normal("b", sigma=np.sqrt(d))
        eta = pm.Uniform("eta", 0, 0.5)
        errors = pm.math.neq(pm.math.dot(zscore(X), w) + b > 0, y).sum()
        pm.Potential("labels", errors * pm.math.log(eta) + (m - errors) * pm.math.log(1 - eta))
        result = pm.sample_smc(
            cores=thread_count(), random_seed=0, progressbar=False, compute_convergence_checks=False
        )
    # Each chain has an entry for each of its stages, of which only the last is a number.
    stages = result.sample_stats["log_marginal_likelihood"].to_numpy().ravel()
    values = np.concatenate([np.ravel(stage) for stage in stages]).astype(float)
    values = values[np.isfinite(values)]
    return logsumexp(values) - np.log(len(values))


def against_pymc() -> None:
    X, clean = load_breast_cancer(return_X_y=True)
    speed = []
    accuracy = []
    for rate in (0.0, 0.1):
        y = clean ^ (np.random.default_rng(0).permutation(len(clean)) < rate * len(clean))
        ours = seconds(partial(log_evidence, X, y, 0), repeats=2)
        start = time.perf_counter()
        peer = pymc_log_evidence(X, y)
        theirs = time.perf_counter() - start
        speed.append([f"{rate:.0%}", ours, theirs, theirs / ours, verdict(theirs >= 3 * ours)])
        long = log_evidence(X, y, len(SEEDS), length=10)
        gaps = np.array([log_evidence(X, y, seed) for seed in SEEDS]) - long
        shown = ", ".join(f"{gap:+.2f}" for gap in gaps)
        met = verdict(np.abs(gaps).max() <= 0.5)
        accuracy.append([f"{rate:.0%}", f"{long:.2f}", shown, f"{peer - long:+.2f}", met])
    report(
        "Half-spaces on the breast-cancer data (569 rows, 30 columns): time",
        ["flips", "HalfSpaces, s", "pm.sample_smc, s", "speed-up", "at least 3"],
        speed,
    )
    report(
        "Log evidence, as the difference from a run ten times as long",
        ["flips", "long run", "HalfSpaces, 3 seeds", "pm.sample_smc", "within 0.5"],
        accuracy,
    )


def growth() -> None:
    def fit(prior: bn.HypothesisClass, X: np.ndarray, y: np.ndarray) -> None:
        bn.full_bayes(prior.tally(X, y, rng=0)).vote(X)

    rng = np.random.default_rng(0)
    rows = []
    X = rng.normal(size=(10_000, 10))
    y = (X.sum(axis=1) > 0) ^ (rng.random(len(X)) < 0.1)
    lines = bn.HalfSpaces(particles=64)
    classes = {
        "HalfSpaces(particles=64)": lines,
        "Mixture of that and Stumps": bn.Mixture([bn.Stumps(), lines]),
    }
    for name, prior in classes.items():
        small, large = (partial(fit, prior, X[:m], y[:m]) for m in (1_000, 10_000))
        times = seconds(small, 1), seconds(large, 1, warm=False)
        memory = peak_megabytes(small), peak_megabytes(large)
        ratios = times[1] / times[0], memory[1] / memory[0]
        # The stages grow as log(m), which makes m log(m) grow 13.3 times.
        rows.append([name, *times, ratios[0], *memory, ratios[1], verdict(max(ratios) <= 13.4)])
    report(
        "Tally, posterior and vote at 1,000 and 10,000 rows of 10 columns",
        ["class", "s", "s at 10x", "ratio", "MB", "MB at 10x", "ratio", "at most m log m"],
        rows,
    )


if __name__ == "__main__":
    parser(__doc__).parse_args()
    logging.getLogger("pymc").setLevel(logging.ERROR)
    warnings.simplefilter("ignore", bn.BayesNoiseWarning)
    against_pymc()
    growth()
