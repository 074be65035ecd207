"""Check each theorem of the paper against the library's rules, and print a verdict.

The paper is Zhu, Ohannessian and Srebro, "Overfitting and Generalizing with (PAC) Bayesian
Prediction in Noisy Binary Classification". Identities are checked against brute force, and limits
by simulation. A simulation can refute a theorem, but only supports one. Rules (3) and (13) are
used as the paper writes them, with ``constrained=True``.
"""

import argparse
import sys
import textwrap
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special, stats

import bayesnoise as bn
from bayesnoise import theory

BEST = 0.1  # L*, wherever it is not varied.
LAMBDAS = (0.5, 1, 2)
CLOSE = 0.005  # How near its limit a simulated error must be.
EQUAL = 1e-4  # How near a grid search an exact answer must be.
GRID = np.linspace(0, 1, 200_001)[1:-1]
SMALL = ([1, 4], 9, [0.05, 0.95])  # Error counts, rows and prior.
MOSTLY_WRONG = ([2, 9], 10, [0.6, 0.4])


@dataclass(frozen=True)
class Effort:
    """How much to simulate."""

    m: int = 10_000
    replicates: int = 3
    seed: int = 0


@dataclass(frozen=True)
class Finding:
    """What a check found. The correction is judged only if the printed claim fails."""

    claim: str
    measured: str
    as_printed: bool
    correction: str = ""
    as_corrected: bool = False

    @property
    def verdict(self) -> str:
        """Say which statement the measurements support."""
        if self.as_printed:
            return "holds as printed"
        return "holds as corrected" if self.as_corrected else "FAILS"


def entropy(p: float | np.ndarray) -> np.ndarray:
    return special.entr(p) + special.entr(1 - p)


def show(values: object, digits: int = 3) -> str:
    return ", ".join(f"{value:.{digits}f}" for value in np.ravel(values))


def fit(rule: str, tally: bn.Tally, lam: object = 1, **options: object) -> bn.Posterior:
    with warnings.catch_warnings(action="ignore", category=bn.BayesNoiseWarning):
        return getattr(bn, rule)(tally, lam=lam, **options)


def mean_risk(rule: str, world: theory.Problem, lam: object, effort: Effort) -> float:
    rng = np.random.default_rng(effort.seed)
    tallies = (world.tally(effort.m, rng=rng) for _ in range(effort.replicates))
    return np.mean([world.risk(fit(rule, tally, lam, constrained=True)) for tally in tallies])


def tally_of(case: tuple) -> bn.Tally:
    counts, m, prior = case
    return bn.tally_errors(counts, m, prior=prior)


def log_joint(case: tuple, lam: float, eta: np.ndarray) -> np.ndarray:
    """Return log(prior(h) P(S | eta, h) P_lambda(eta)), with a row for each hypothesis."""
    counts, m, prior = case
    k = np.array(counts)[:, None]
    log_likelihood = k * np.log(eta) + (m - k) * np.log1p(-eta)
    log_noise_prior = -m / lam * np.log((1 - eta) ** lam + eta**lam)
    return np.log(prior)[:, None] + log_likelihood + log_noise_prior


def upper_bound(effort: Effort) -> Finding:
    limits = theory.limiting_error(BEST, LAMBDAS)
    worst = [
        max(
            mean_risk("empirical_bayes", theory.WorstCase(BEST, limit + offset), lam, effort)
            for offset in (-0.02, 0.04)
        )
        for lam, limit in zip(LAMBDAS, limits, strict=True)
    ]
    within = all(worst <= limits + CLOSE)
    poor = mean_risk("empirical_bayes", theory.FiniteProblem([0.4, 0.99]), 1, effort)
    promised = 1 - np.exp(-entropy(0.99))
    return Finding(
        "The error of rule (3) is at most equation (6) at L(Q*), plus o(1), for any Q*.",
        f"At lambda = {LAMBDAS} the worst errors were {show(worst)}, and the limits are "
        f"{show(limits)}. A Q* with error 0.99 promises {promised:.3f}; the error was {poor:.3f}.",
        within and poor <= promised + CLOSE,
        "Q* must have an error of at most 1/2.",
        within,
    )


def lower_bound(rule: str, effort: Effort) -> Finding:
    rests = BEST + 0.8 * (theory.limiting_error(BEST, LAMBDAS) - BEST)
    risks = [
        mean_risk(rule, theory.WorstCase(BEST, rest), lam, effort)
        for lam, rest in zip(LAMBDAS, rests, strict=True)
    ]
    return Finding(
        f"At a fixed lambda, the error of {rule} can tend to any L' below equation (6).",
        f"At lambda = {LAMBDAS} and L' = {show(rests)}, the errors were {show(risks)}.",
        np.allclose(risks, rests, rtol=0, atol=CLOSE),
    )


def catastrophe(rule: str, effort: Effort) -> Finding:
    world = theory.WorstCase(BEST, 0.9)
    risks = [mean_risk(rule, world, lam, effort) for lam in (0, lambda m: m**-0.5)]
    return Finding(
        f"If lambda tends to 0, the error of {rule} can tend to any L' below 1.",
        f"With L' = {world.rest}, at lambda = 0 and 1/sqrt(m), the errors were {show(risks)}.",
        np.allclose(risks, world.rest, rtol=0, atol=CLOSE),
    )


def consistency(effort: Effort) -> Finding:
    sizes = np.array([effort.m // 100, effort.m // 10, effort.m])
    lams = theory.best_lambda(sizes, kl=np.log(10))
    excess = []
    for m, lam in zip(sizes, lams, strict=True):
        worlds = [theory.WorstCase(BEST, BEST + gap) for gap in (0.005, 0.02, 0.15)]
        shorter = Effort(m, effort.replicates, effort.seed)
        excess.append(max(mean_risk("empirical_bayes", w, lam, shorter) for w in worlds) - BEST)
    # The bracket of equation (10), in bits, for a competitor with prior 1/10.
    bracket = 1 / lams + lams * np.log2(10 * sizes) / sizes + np.sqrt(np.log2(sizes) ** 3 / sizes)
    constants = excess / bracket * (1 - 2 * BEST)
    return Finding(
        "The excess error of rule (3) is within a constant of (10), which vanishes at the best "
        "lambda.",
        f"At m = {sizes.tolist()} the worst excess was {show(excess, 4)}, which needs constants "
        f"of {show(constants)}.",
        constants.max() < 1 and excess[-1] < min(excess[0], 2 * CLOSE),
    )


def two_hypothesis_risks(rule: str, effort: Effort) -> np.ndarray:
    """Return the errors at lambda = 11 m and 10^6 m. Counts cost nothing, so m is huge."""
    world = theory.TwoHypotheses(BEST, 0.4)
    huge = Effort(10**9, effort.replicates, effort.seed)
    return np.array([mean_risk(rule, world, ratio * huge.m, huge) for ratio in (11, 1e6)])


def underfitting(effort: Effort) -> Finding:
    risks = two_hypothesis_risks("empirical_bayes", effort)
    limits = theory.underfitting_error(BEST, 0.4, [11, 1e6])
    return Finding(
        "If lambda grows as m, rule (3) underfits to the stated limit, and at last is the prior.",
        f"At lambda/m = 11 and 10^6 the errors were {show(risks, 6)}; stated: {show(limits, 6)}.",
        np.allclose(risks, limits, rtol=0, atol=1e-6),
    )


def profile_underfitting(effort: Effort) -> Finding:
    risks = two_hypothesis_risks("profile", effort)
    ratios = np.array([11, 1e6])
    in_nats = theory.underfitting_error(BEST, 0.4, ratios, rule="profile")
    in_bits = theory.underfitting_error(BEST, 0.4, ratios * np.log(2), rule="profile")
    return Finding(
        "If lambda grows as m, the profile underfits to the stated limit, with H in bits.",
        f"At lambda/m = 11 and 10^6 the errors were {show(risks, 6)}. With H in bits the limits "
        f"are {show(in_bits, 6)}, and in nats {show(in_nats, 6)}.",
        np.allclose(risks, in_bits, rtol=0, atol=1e-6),
        "H inside the sigmoid is in nats.",
        np.allclose(risks, in_nats, rtol=0, atol=1e-6),
    )


def gibbs_form(effort: Effort) -> Finding:
    counts, m, prior = SMALL
    # The grid runs over Q(first hypothesis), and this is L_S(Q) at each point.
    error = (GRID * counts[0] + (1 - GRID) * counts[1]) / m
    # Equation (11) at eta = L_S(Q) gives a new Q. A solution is where that crosses the old one.
    log_odds = special.logit(prior[0]) + (counts[0] - counts[1]) * special.logit(error)
    crosses = np.diff(special.expit(log_odds) > GRID)
    solutions = GRID[np.flatnonzero(crosses)]
    objective = m * entropy(error) + bn.bounds.kl(GRID, prior[0])
    minimiser = GRID[np.argmin(objective)]
    found = fit("empirical_bayes", tally_of(SMALL), constrained=True).probabilities[0]
    has_form = abs(found - minimiser) < EQUAL and np.abs(solutions - found).min() < EQUAL
    return Finding(
        "Rule (3) has the Gibbs form (11), and just one temperature is self-consistent.",
        f"With {counts} errors of {m}, equation (11) holds at Q(first) = {show(solutions)}. The "
        f"objective is least at {minimiser:.3f}, and the rule gives {found:.3f}.",
        has_form and len(solutions) == 1,
        "There may be several. Rule (3) is the one with the least objective.",
        has_form,
    )


def maximises_eta(rule: str, lams: tuple, effort: Effort) -> Finding:
    """Compare a rule with a search over eta: shared by all hypotheses, or one for each."""

    def gap(top: float, **options: object) -> float:
        gaps = []
        for case in (SMALL, MOSTLY_WRONG):
            for lam in lams:
                joint = np.exp(log_joint(case, lam, GRID[top >= GRID]))
                shared = joint[:, joint.sum(axis=0).argmax()]
                weights = joint.max(axis=1) if rule == "profile" else shared
                post = fit(rule, tally_of(case), lam, **options)
                gaps.append(abs(post.probabilities[0] - weights[0] / weights.sum()))
        return max(gaps)

    literal = gap(1, constrained=True)
    if rule == "profile":
        claim = "Rule (13) is the posterior with P(S | eta, h) P_lambda(eta) maximised for each h"
        fixed = gap(1, support="full")
        correction = "Drop the condition L_S(Q) <= 1/2 from (13)."
    else:
        claim = "Rule (3) is the posterior at the eta that maximises P(S | eta) P_lambda(eta)"
        fixed = gap(0.5, constrained=True)
        correction = "Search eta in [0, 1/2] only, and assume L_S(prior) <= 1/2."
    return Finding(
        f"{claim}, at lambda = {show(lams, 1)}.",
        f"On two small cases, the largest difference in probability from a grid search was "
        f"{literal:.3f} as printed and {fixed:.0e} as corrected.",
        literal < EQUAL,
        correction,
        fixed < EQUAL,
    )


def far_apart(m: int) -> bn.Tally:
    return bn.tally_errors([m // 10, 3 * m // 10], m)


def second_ratio(one: bn.Posterior, other: bn.Posterior) -> float:
    """Return one posterior over another, on the second hypothesis."""
    log_ratio = one.log_probabilities[1] - other.log_probabilities[1]
    return np.exp(np.minimum(log_ratio, 700))  # Any more would overflow.


def fixed_prior_washes_out(effort: Effort) -> Finding:
    noise = stats.beta(2, 5)
    tallies = [far_apart(m) for m in (10**2, 10**4, 10**6)]
    ratios = [
        second_ratio(fit("empirical_bayes", tally, noise=noise), fit("empirical_bayes", tally))
        for tally in tallies
    ]
    # P'(eta) / P(eta) at the fitted eta, which tends to the better hypothesis's error.
    slope = (noise.logpdf(0.1 + 1e-6) - noise.logpdf(0.1 - 1e-6)) / 2e-6
    limit = np.exp((0.3 - 0.1) * slope)
    return Finding(
        "Empirical Bayes under a fixed prior on eta, over that under none, tends to 1 uniformly.",
        f"With Beta(2, 5), at m = 10^2, 10^4 and 10^6, the ratio was {show(ratios)} on a "
        f"hypothesis with error 0.3 beside one with 0.1. The corrected limit is {limit:.3f}.",
        np.isclose(ratios[-1], 1, rtol=1e-3),
        "It tends to exp((L_S(h) - eta) P'(eta) / P(eta)), which is bounded.",
        np.isclose(ratios[-1], limit, rtol=1e-3),
    )


def bayes_matches_profile(lam: float, noise: object, effort: Effort) -> Finding:
    def pair(tally: bn.Tally) -> tuple[bn.Posterior, bn.Posterior]:
        bayes = fit("full_bayes", tally, lam, noise=noise, support="full")
        return bayes, fit("profile", tally, lam, support="full")

    ratios = [second_ratio(*pair(far_apart(m))) for m in (10**2, 10**4, 10**6)]
    errors = np.array([0.1, 0.3])
    eta = special.expit(special.logit(errors) / lam)
    density = noise.pdf(eta) if noise else 1
    factor = eta * (1 - eta) * density / np.sqrt(errors * (1 - errors))
    limit = factor[1] / factor[0]
    measured = (
        f"At m = 10^2, 10^4 and 10^6, the ratio was {show(ratios)} on a hypothesis with error 0.3 "
        f"beside one with 0.1. The corrected limit is {limit:.3f}."
    )
    holds = np.isclose(ratios[-1], limit, rtol=1e-3)
    if noise is None:
        m = 1_000
        bayes, profile = pair(bn.tally_errors(np.arange(m + 1), m))
        widest = np.abs(bayes.log_probabilities - profile.log_probabilities).max()
        cap = np.log(4 * (m + 1)) + (1 + np.log(m)) / lam
        measured += f" Over all k at m = {m}, |log ratio| was {widest:.2f}, and its cap {cap:.2f}."
        holds = holds and widest <= cap
    under = "under Beta(2, 5)" if noise else f"at lambda = {lam}"
    return Finding(
        f"Full Bayes over the profile tends to 1 uniformly, {under}.",
        measured,
        np.isclose(ratios[-1], 1, rtol=1e-3),
        "The ratio keeps a factor e (1 - e) p(e) / sqrt(L (1 - L)), where e = sigmoid(logit(L) / "
        "lambda) and p is the fixed density. The two agree only on the scale of m.",
        holds,
    )


THEOREMS = {
    "3.1": upper_bound,
    "3.2": partial(lower_bound, "empirical_bayes"),
    "3.3": partial(catastrophe, "empirical_bayes"),
    "3.4": consistency,
    "3.5": underfitting,
    "4.1": gibbs_form,
    "4.2": partial(maximises_eta, "empirical_bayes", (1,)),
    "4.3": partial(maximises_eta, "empirical_bayes", (0.5, 3)),
    "4.4": fixed_prior_washes_out,
    "5.1": partial(maximises_eta, "profile", (1,)),
    "5.2": partial(maximises_eta, "profile", (0.5, 3)),
    "5.3": partial(bayes_matches_profile, 1, None),
    "5.4": partial(bayes_matches_profile, 3, None),
    "5.5": partial(bayes_matches_profile, 1, stats.beta(2, 5)),
    "6.1": partial(lower_bound, "profile"),
    "6.2": partial(catastrophe, "profile"),
    "6.3": profile_underfitting,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000, help="m, at least 10,000")
    parser.add_argument("--replicates", type=int, default=5, help="samples for each mean")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.rows < 10_000 or options.replicates < 1:
        parser.error("the limits need at least 10,000 rows and one replicate to show")
    effort = Effort(options.rows, options.replicates, options.seed)
    failed = []
    print(f"L* = {BEST}, m = {effort.m:,} and {effort.replicates} samples, unless stated.")
    for number, check in THEOREMS.items():
        finding = check(effort)
        print(f"\nTheorem {number}: {finding.verdict}")
        lines = {"claim": finding.claim, "measured": finding.measured}
        if not finding.as_printed and finding.correction:
            lines["correction"] = finding.correction
        for name, text in lines.items():
            print(
                textwrap.fill(text, 100, initial_indent=f"  {name:12}", subsequent_indent=" " * 14)
            )
        if finding.verdict == "FAILS":
            failed.append(number)
    if failed:
        sys.exit(f"No statement of Theorem {', '.join(failed)} was supported.")


if __name__ == "__main__":
    main()
