"""Every number that the explorer can show, computed by the library.

Coverage is the chance that a rule's set S(y) holds the true threshold h, when h and eta come from
the prior. Given the labels y, the truth then follows the full Bayes posterior at lambda = 1. So

    P(h in S) = E[ P(h in S(y) | y) ],

and each simulation gives that posterior's mass on the set, in place of a hit or a miss. This has
the same mean as counting hits, which `bn.theory.coverage` does, with a far smaller error.
"""

from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.special import expit

import bayesnoise as bn
from bayesnoise._analyses.rules import rules
from bayesnoise._posterior.tuning import solve
from bayesnoise.theory._plot_rules import log_eta_density

SIZES = (5, 10, 20, 50, 100, 200)
LAMBDAS = (0.5, 1, 2, 4, 8)
NOISES = (0, 0.1, 0.2, 0.3, 0.4)
# On 10 rows of each, every step of the noise flips another label. The first is picked to show
# empirical Bayes failing, as the page says.
SEEDS = (25281, 6, 13, 18)
RULES = ("full_bayes", "empirical_bayes", "profile")
THRESHOLDS = (np.arange(40) + 0.5) / 40
# Finest near 0, where a small lambda piles the density up.
ETAS = 0.5 * np.linspace(0.01, 1, 100) ** 2
LEVEL = 0.9
REPLICATES = 1_000  # Two standard errors are then about one percentage point at most.
TIE = 1e-9  # Thresholds with equal error counts differ only by rounding, in log probability.


def draw_sample(seed: int) -> dict[str, Any]:
    """Draw the truth and the rows once, so that a slider adds rows or flips and keeps the rest."""
    rng = np.random.default_rng(seed)
    truth = int(rng.integers(10, 30))
    x, luck = rng.random((2, max(SIZES))).round(4)
    return {"truth": truth, "x": x, "luck": luck}


def tally_of(x: np.ndarray, truth: int, flipped: np.ndarray) -> bn.Tally:
    """Label rows by the true threshold, flip some, and count every threshold's errors."""
    predictions = x[:, None] > THRESHOLDS
    return bn.Columns().tally(predictions, predictions[:, truth] ^ flipped)


def solutions(tally: bn.Tally, lam: float) -> dict[str, Any]:
    """Return each rule's solution, without the warnings about the very faults on show."""
    return {name: solve(tally, rules(tally, None, "half")[name], lam) for name in RULES}


def fit(sample: dict[str, Any], m: int, lam: float, noise: float) -> dict[str, Any]:
    """Return the three posteriors, the density of eta and the estimate of empirical Bayes."""
    tally = tally_of(sample["x"][:m], sample["truth"], sample["luck"][:m] < noise)
    solved = solutions(tally, lam)
    density = np.exp(log_eta_density(solved["full_bayes"].fit, ETAS))
    return {
        **{name: np.exp(each.log_probabilities).round(4) for name, each in solved.items()},
        "density": density.round(2),
        "estimate": round(float(expit(solved["empirical_bayes"].fit.logit_eta)), 4),
    }


def membership(log_probabilities: np.ndarray) -> np.ndarray:
    """Return how much of each threshold is in the set. Those at its edge count in part."""
    probabilities = np.exp(log_probabilities)
    above = (log_probabilities > log_probabilities[:, None] + TIE) @ probabilities
    down_to_own = (log_probabilities >= log_probabilities[:, None] - TIE) @ probabilities
    inside = (down_to_own <= LEVEL).astype(float)
    edge = (above < LEVEL) & (down_to_own > LEVEL)
    inside[edge] = (LEVEL - above[edge]) / (down_to_own - above)[edge]
    return inside


def chances_inside(m: int, replicate: int) -> np.ndarray:
    """Draw from the prior, and return the chance that each set holds h, by lambda and rule."""
    rng = np.random.default_rng([m, replicate])
    eta = rng.uniform(0, 0.5)
    tally = tally_of(rng.random(m), rng.integers(len(THRESHOLDS)), rng.random(m) < eta)
    solved = {lam: solutions(tally, lam) for lam in LAMBDAS}
    truth = np.exp(solved[1]["full_bayes"].log_probabilities)
    sets = [[membership(solved[lam][name].log_probabilities) for name in RULES] for lam in LAMBDAS]
    return np.array(sets) @ truth


def coverage(jobs: int) -> list[dict[str, Any]]:
    """Return, for each lambda, every rule's coverage at each size, and two standard errors."""
    tasks = product(SIZES, range(REPLICATES))
    chances = Parallel(n_jobs=jobs)(delayed(chances_inside)(*task) for task in tasks)
    by_size = np.reshape(chances, (len(SIZES), REPLICATES, len(LAMBDAS), len(RULES)))
    chances = by_size.transpose(2, 3, 0, 1)
    means = chances.mean(axis=-1).round(4)
    margins = (2 * chances.std(axis=-1, ddof=1) / np.sqrt(REPLICATES)).round(4)
    return [
        {
            "mean": dict(zip(RULES, mean, strict=True)),
            "margin": dict(zip(RULES, margin, strict=True)),
        }
        for mean, margin in zip(means, margins, strict=True)
    ]


def numbers(jobs: int) -> dict[str, Any]:
    """Compute all that the page can show. Fits are keyed by the positions of the controls."""
    samples = [draw_sample(seed) for seed in SEEDS]
    positions = product(*map(enumerate, (samples, SIZES, LAMBDAS, NOISES)))
    fits = {
        "-".join(str(place) for place, _ in position): fit(*(value for _, value in position))
        for position in positions
    }
    grids = {"m": SIZES, "lam": LAMBDAS, "noise": NOISES, "thresholds": THRESHOLDS, "etas": ETAS}
    return {**grids, "level": LEVEL, "samples": samples, "fits": fits, "coverage": coverage(jobs)}
