"""Simulation-based calibration of the exact posterior and the default sampler; the audit's alarms.

Draw h and eta from the prior, labels from them, and then draws from the posterior. If those are
right, the truth's rank among them is uniform. The prior is drawn here by inverting its
distribution function on a grid, with none of the library's code.
"""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import parser, report, verdict
from scipy import stats

import bayesnoise as bn

ROWS, DRAWS = 30, 19
PREDICTIONS = np.arange(ROWS)[:, None] >= np.arange(0, ROWS + 1, 3)
PRIOR = np.arange(1, 12) / 66
QUANTITIES = ("eta", "h", "errors")

Sampler = Callable[[bn.Tally, float, np.random.Generator], Any]


def exact(tally: bn.Tally, lam: float, rng: np.random.Generator) -> Any:
    post = bn.full_bayes(tally, lam=lam)
    return post.to_arviz(draws=DRAWS, chains=1, rng=rng, log_likelihood=False)


def default(tally: bn.Tally, lam: float, rng: np.random.Generator) -> Any:
    return bn.pymc.sample(tally, lam=lam, draws=DRAWS, chains=1, rng=rng, log_likelihood=False)


def calibration(sampler: Sampler, lam: float, runs: int, seed: int = 0) -> list[float]:
    """Return a p-value for the uniformity of the ranks of each quantity."""
    rng, grid = np.random.default_rng(seed), np.linspace(0, 0.5, 200_001)[1:]
    below = np.cumsum(((1 - grid) ** lam + grid**lam) ** (-ROWS / lam))
    ranks = []
    for _ in range(runs):
        h, eta = rng.choice(len(PRIOR), p=PRIOR), np.interp(rng.random() * below[-1], below, grid)
        y = PREDICTIONS[:, h] ^ (rng.random(ROWS) < eta)
        with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
            drawn = sampler(bn.Columns(PRIOR).tally(PREDICTIONS, y), lam, rng).posterior
        truths = (eta, h, np.sum(PREDICTIONS[:, h] != y))
        values = np.array([drawn[name].to_numpy().ravel() for name in QUANTITIES]).T
        # Ties are broken at random, which makes the rank continuous as well.
        ties = rng.random(3) * ((values == truths).sum(0) + 1)
        ranks.append(((values < truths).sum(0) + ties) / (DRAWS + 1))
    return [float(stats.kstest(column, "uniform").pvalue) for column in np.transpose(ranks)]


def false_alarms(post: bn.Posterior, seeds: int, draws: int = 1000) -> int:
    """Count the audits that fail on exact draws."""
    light = {"draws": draws, "log_likelihood": False, "posterior_predictive": False}
    return sum(not bn.pymc.audit(post.to_arviz(rng=s, **light), post).ok for s in range(seeds))


def main() -> None:
    from samplers import separated_modes, stumps

    arguments = parser(__doc__)
    arguments.add_argument("--runs", type=int, default=300, help="simulations for the sampler")
    runs = arguments.parse_args().runs
    logging.getLogger("pymc").setLevel(logging.ERROR)
    rows = []
    for sampler, count in ((exact, 10 * runs), (default, runs)):
        for seed, lam in enumerate((0.5, 1.0, ROWS**0.5)):
            p = calibration(sampler, lam, count, seed)
            rows.append([sampler.__name__, lam, count, *p, verdict(min(p) > 0.05 / 18)])
    header = ["draws", "lambda", "runs", *(f"p, {name}" for name in QUANTITIES), "p > 0.05 / 18"]
    report("Uniformity of the truth's rank", header, rows)

    tally, rows = bn.Stumps().tally(*stumps()), []
    for name, post in {
        "30,000 stumps": bn.full_bayes(tally),
        "30,000 stumps, lambda = sqrt(m)": bn.full_bayes(tally, lam="sqrt"),
        "separated modes": bn.full_bayes(separated_modes()),
        "one hypothesis has 0.999": bn.full_bayes(bn.tally_errors([10, 13], m=110)),
    }.items():
        alarms = false_alarms(post, runs)
        rows.append([name, f"{alarms} of {runs}", verdict(alarms < 0.05 * runs)])
    report("Audits that fail on correct draws", ["posterior", "false alarms", "under 5%"], rows)


if __name__ == "__main__":
    main()
