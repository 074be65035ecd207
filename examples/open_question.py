"""Search for a counterexample to the open question of the paper's section 6.

Do the profile and full Bayes posteriors obey the upper bound of equation (6) at a fixed lambda, and
are they consistent at lambda = sqrt(m)? This script draws problems at random from five families,
and records the largest excess of the true error over the limit at three sizes. An excess that
shrinks is a finite-sample effect, and one that persists is a counterexample. Finding none is
evidence, and not proof.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special, stats

import bayesnoise as bn
from bayesnoise import theory

RULES = {
    ("half", "profile"): bn.profile,
    ("half", "full Bayes"): bn.full_bayes,
    ("full", "profile"): partial(bn.profile, support="full"),
    ("full", "full Bayes"): partial(bn.full_bayes, support="full"),
    ("constrained", "profile"): partial(bn.profile, constrained=True),
}
# The prior of the good hypothesis, as in the paper's own constructions.
COMPETITOR_PRIOR = 0.1


@dataclass(frozen=True)
class LuckiestSpectrum:
    """A competitor against the expected spectrum of some bad hypotheses, made 10 times heavier.

    The expected spectrum depends only on the hypotheses' true errors. By Markov's inequality,
    their posterior weight exceeds this in at most one sample of 10, however they depend on each
    other. So this family stands for every class with those errors.
    """

    best: float
    rest: float

    def tally(self, m: int, *, rng: np.random.Generator) -> bn.Tally:
        """Return the competitor's count, followed by one entry for each k."""
        counts = np.arange(m + 1)
        bad = stats.binom.logpmf(counts, m, self.rest) + np.log(10 * (1 - COMPETITOR_PRIOR))
        errors = np.r_[rng.binomial(m, self.best), counts]
        return bn.tally_errors(errors, m, log_prior=np.r_[np.log(COMPETITOR_PRIOR), bad])

    def risk(self, posterior: bn.Posterior) -> float:
        """Return the true Gibbs error."""
        return self.rest + posterior.probabilities[0] * (self.best - self.rest)


def draw_problems(best: float, limit: float, rng: np.random.Generator) -> Iterator[tuple]:
    """Yield one problem of each family. Their bad hypotheses are worse than the limit."""
    # Half lie just past the limit, where they are likeliest to win, and half anywhere beyond.
    reach = 10 ** rng.uniform(-2.5, -0.7) if rng.random() < 0.5 else rng.random()
    rest = limit + reach * (0.999 - limit)
    yield "luckiest spectrum", LuckiestSpectrum(best, rest)
    yield "worst case", theory.WorstCase(best, rest)
    if rest < 1 - best:
        yield "well specified", theory.WellSpecified(best, rest)
    size = int(10 ** rng.uniform(0, 3.5))
    weights = (1 - COMPETITOR_PRIOR) * special.softmax(rng.normal(0, 3, size))
    errors = np.r_[best, rng.uniform(limit, rest, size)]
    prior = np.r_[COMPETITOR_PRIOR, weights]
    yield "finite list", theory.FiniteProblem(errors, prior=prior)
    # The same list beside each member's negation, none of which may beat the competitor.
    clipped = np.r_[best, np.clip(errors[1:], best, 1 - best)]
    with_negations = np.r_[clipped, 1 - clipped]
    yield "mirrored list", theory.FiniteProblem(with_negations, prior=np.tile(prior, 2))


def search(trials: int, sizes: list[int], seed: int) -> tuple[dict, int]:
    """Return the largest excess and its case for each setting and size, and the problems tried."""
    rng = np.random.default_rng(seed)
    tried = 0
    worst = defaultdict(lambda: (-np.inf, ""))
    for schedule in ("fixed", "sqrt(m)") * trials:
        best = rng.uniform(0.02, 0.35)
        if schedule == "fixed":
            lam = 10 ** rng.uniform(-0.4, 1)
            limit = theory.limiting_error(best, lam)
            described = f"L* = {best:.2f}, lambda = {lam:.2f}"
        else:
            lam = "sqrt"
            limit = best
            described = f"L* = {best:.2f}"
        for family, problem in draw_problems(best, limit, rng):
            tried += 1
            case = f"{family}, {described}"
            for m in sizes:
                tally = problem.tally(m, rng=rng)
                for setting, rule in RULES.items():
                    excess = problem.risk(rule(tally, lam=lam)) - limit
                    key = (*setting, schedule, m)
                    worst[key] = max(worst[key], (excess, case))
    return worst, tried


def trend(excess: float, m: int) -> str:
    """Judge the excess at the largest m against the rate sqrt(ln m / m) of Theorem 3.4."""
    return "persists" if excess > np.sqrt(np.log(m) / m) else "shrinks"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=12, help="draws of each family and schedule")
    parser.add_argument("--rows", type=int, default=30_000, help="the largest m, at least 10,000")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.rows < 10_000 or options.trials < 1:
        parser.error("a trend needs at least 10,000 rows and one trial")
    sizes = [options.rows // 100, options.rows // 10, options.rows]
    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        worst, tried = search(options.trials, sizes, options.seed)

    print(f"Searched {tried} problems, with L* from 0.02 to 0.35 and fixed lambda from 0.4 to 10.")
    print(
        "The largest excess of one sample's true error over equation (6), or over L* at sqrt(m):\n"
    )
    header = ["support", "rule", "lambda", *(f"m = {m:,}" for m in sizes), "excess", "worst case"]
    print("| " + " | ".join(header) + " |\n|" + " --- |" * len(header))
    for setting in RULES:
        for schedule in ("fixed", "sqrt(m)"):
            excesses, cases = zip(*(worst[*setting, schedule, m] for m in sizes), strict=True)
            figures = [f"{value:.3f}" for value in excesses]
            cells = [*setting, schedule, *figures, trend(excesses[-1], sizes[-1]), cases[-1]]
            print("| " + " | ".join(cells) + " |")
    print("\nAn excess that shrinks is evidence for the bound, and not proof of it.")


if __name__ == "__main__":
    main()
