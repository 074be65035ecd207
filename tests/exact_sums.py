"""The posterior over a list in exact rational arithmetic: the reference for `bn.given`."""

import math
from fractions import Fraction

import numpy as np


def enumerate_posterior(predictions, log_prior, loglik):
    """Return the log evidence and the probabilities of hypotheses with one line of bits each."""
    labellings, which = np.unique(np.asarray(predictions, int), axis=0, return_inverse=True)
    which = which.ravel()  # NumPy 2.0.0 returns a column.
    chosen = loglik[np.arange(len(loglik)), labellings]
    totals = [sum(map(Fraction, line)) if np.isfinite(line).all() else None for line in chosen]
    held = {totals[j] for j in set(which[np.isfinite(log_prior)].tolist())} - {None}
    if not held:
        return -math.inf, None
    best = max(held)
    gaps = np.array([-math.inf if total is None else float(total - best) for total in totals])
    log_weights = gaps[which] + log_prior
    weights = np.exp(log_weights - log_weights.max())
    log_evidence = float(best + Fraction(log_weights.max() + math.log(weights.sum())))
    return log_evidence, weights / weights.sum()


def hard_logliks(labelling, seed=0):
    """Return log-likelihoods of every awkward kind. Some hypothesis must give this labelling."""
    rng, m = np.random.default_rng(seed), len(labelling)
    mild, wrong = rng.normal(-1, 1, (m, 2)), 1 - np.asarray(labelling, int)
    some, anywhere = rng.permutation(m)[: m // 4], rng.integers(2, size=m)

    def changed(rows, labels, values, start=mild):
        loglik = start.copy()
        loglik[rows, labels[rows]] = values
        return loglik

    trusted = changed(some, wrong, -np.inf)
    everywhere, others = np.arange(m), np.setdiff1d(np.arange(m), some)[::2]
    cases = {
        "mild": mild,
        "flat": np.zeros((m, 2)),
        "offset": mild - 1e9,
        "sharp": mild * 20,
        "sharper": mild * 100,
        "large": mild * 1e3,
        "large and whole": changed(some, anywhere, -1e12, mild.round()),
        "all sizes": mild * 10 ** rng.uniform(-3, 250, (m, 2)),
        "trusted": trusted,
        "trusted and huge": changed(others, anywhere, -1e15 / 3, trusted),
        "certain": changed(everywhere, wrong, -np.inf, 0 * mild),
    }
    for size in (1e3, 1e6, 1e17, 1e300):
        cases[f"{size:g} that can be met"] = changed(some, wrong, -size / 3)
        cases[f"{size:g} in conflict"] = changed(everywhere[::2], anywhere, -size / 3)
        cases[f"{size:g} as a reward"] = changed(some, anywhere, size / 3)
    return cases
