"""What the paper's theorems predict as the number of rows grows.

The rules trade m H(L_S(Q)) against lambda KL(Q || prior), so all depends on how lambda grows with
m. Let L* be the error of a good hypothesis that has a fixed share of the prior.

- At a fixed lambda, both terms can grow as m. A hypothesis with a worse true error q then wins by
  luck whenever U_lambda(q) < H(L*), so the worst limiting error is U's inverse at H(L*): this is
  equation (6).
- If lambda grows, but slower than m / log m, luck costs too much and the good hypothesis wins.
- If lambda grows as m, the rows move the posterior only by a bounded amount, and it underfits.
"""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, hyp2f1, logit

from bayesnoise._base.checks import check_choice, check_lambda
from bayesnoise._base.numerics import LN2, entropy, log
from bayesnoise._base.types import Floats, Lambda
from bayesnoise.bounds._arguments import lambdas, rate, result, within
from bayesnoise.bounds._tempering import U_inverse

Regime = Literal[
    "catastrophic overfitting", "tempered overfitting", "consistent", "undecided", "underfitting"
]

# The prior probability of the good hypothesis in Theorems 3.5 and 6.3.
GOOD_PRIOR = 0.1

# ln m doubles from each of these sizes to the next.
_HUGE_SIZES = np.array([1e25, 1e50, 1e100])
# Between those sizes, the second step of log log m is as long as the first, and that of
# log log log m is 0.86 of it. That of a value that settles as 1 + 1 / log m is half of it.
_DIVERGING_STEP_RATIO = 0.75
# A step in a log that is smaller than this is rounding.
_ROUNDING = 1e-9
# The tilt of empirical Bayes lies between 0 and logit(1e-300), which is about 690.
_LEAST_ERROR = 1e-300
_TILT_BRACKET = (-1.0, 1e3)


def limiting_error(best: ArrayLike, lam: ArrayLike = 1.0) -> Floats:
    """Return the worst error that a fixed lambda can have with unlimited data (equation 6).

    It is 1 - exp(-H(L*) / lambda) for lambda <= 1, and the inverse of `U` at H(L*) beyond, with H
    in nats. It is 1 at lambda = 0, unless L* = 0, and falls to L* at lambda = inf.

    Parameters
    ----------
    best : array_like
        L*, the error of a competitor with a fixed share of the prior, from 0 to 1/2.
    lam : array_like
        From 0 to inf.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> theory.limiting_error(0.1, lam=[0.5, 1, 2, 100]).round(3).tolist()
    [0.478, 0.278, 0.166, 0.101]
    """
    level = entropy(within("best", best, 0, 0.5))
    return U_inverse(level, lam=lam)


def critical_noise(lam: ArrayLike) -> Floats:
    """Return the L* above which the limiting error is worse than a coin's.

    It solves H(L*) = lambda with H in bits (the dots of Figure 1), and is 1/2 for lambda >= 1.

    Parameters
    ----------
    lam : array_like
        From 0 to inf.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> round(theory.critical_noise(0.5), 4)
    0.11
    """
    nats = np.minimum(lambdas(lam), 1.0) * LN2
    return U_inverse(nats, lam=np.inf)  # At an infinite lambda, U is the entropy.


def best_lambda(m: ArrayLike, kl: ArrayLike = 0.0) -> Floats:
    """Return the lambda that minimises the bound of Theorem 3.4: sqrt(m / (KL + log m)), in bits.

    The theorem hides its constants, so this gives the right growth in m and not the best value
    for a data set. For that, see ``lam="auto"``.

    Parameters
    ----------
    m : array_like
        The number of rows.
    kl : array_like
        KL(Q* || prior) of the competitor, in nats.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> theory.best_lambda([1_024, 2**20]).round(1).tolist()
    [10.1, 229.0]
    """
    rows = within("m", m, 1)
    rows = within("m", rows, 0, strict=True)  # This refuses an infinite m.
    cost_in_nats = within("kl", kl, 0) + np.log(rows)
    with np.errstate(divide="ignore"):
        return result(np.sqrt(rows * LN2 / cost_in_nats))


def regime(lam: Lambda) -> Regime:
    """Name what a schedule lambda_m does in the worst case, by the summary of section 3.

    ============================  ==========================  ===============
    lambda_m                      regime                      source
    ============================  ==========================  ===============
    tends to 0                    catastrophic overfitting    Theorem 3.3
    tends to a positive number    tempered overfitting        Theorem 3.2
    grows slower than m / log m   consistent                  Corollary 3.4.1
    from there to below m         undecided
    grows as m, or faster         underfitting                Theorem 3.5
    ============================  ==========================  ===============

    Parameters
    ----------
    lam : float, "sqrt" or callable
        The schedule.

    Notes
    -----
    A function is judged by its values at m = 1e25, 1e50 and 1e100. That tells constants, powers,
    logarithms and log log m apart, but nothing slower, and no oscillation. A fixed lambda below 1
    beats a coin only below its `critical_noise`.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> theory.regime(1), theory.regime("sqrt"), theory.regime(lambda m: 20 * m)
    ('tempered overfitting', 'consistent', 'underfitting')
    """
    log_lam = log([_far_out(lam, m) for m in _HUGE_SIZES])
    if _trend(log_lam) < 0:
        return "catastrophic overfitting"
    if _trend(log_lam) == 0:
        return "tempered overfitting"
    log_m = np.log(_HUGE_SIZES)
    log_lam_over_m = log_lam - log_m
    if _trend(log_lam_over_m + np.log(log_m)) < 0:
        return "consistent"
    if _trend(log_lam_over_m) < 0:
        return "undecided"
    return "underfitting"


def _far_out(lam: Lambda, m: float) -> float:
    """Return a schedule's value at a huge m, or inf if it overflows there."""
    try:
        with np.errstate(all="ignore"):
            return check_lambda(lam, float(m))  # type: ignore[arg-type]
    except OverflowError:
        return math.inf


def _trend(logs: Floats) -> int:
    """Return 1 if three logs head for inf, -1 if for -inf, and 0 if they settle."""
    if np.isinf(logs[-1]):
        return int(np.sign(logs[-1]))
    first, second = np.diff(logs)
    diverges = abs(second) > max(_DIVERGING_STEP_RATIO * abs(first), _ROUNDING)
    return int(np.sign(second)) if diverges else 0


def underfitting_error(
    best: ArrayLike, rest: ArrayLike, ratio: ArrayLike, *, rule: str = "empirical_bayes"
) -> Floats:
    """Return the limiting error on `TwoHypotheses` at lambda = ratio * m (Theorems 3.5 and 6.3).

    It is q L* + (1 - q) L', where q is the limit of the good hypothesis's probability. With H in
    nats, and flat beyond 1/2 as under the default support:

    - empirical Bayes minimises ratio * kl(q || 0.1) + H(q L* + (1 - q) L');
    - the profile has logit(q) = logit(0.1) + (H(L') - H(L*)) / ratio;
    - full Bayes multiplies each prior by the incomplete Beta function B(1/2; L / ratio,
      (1 - L) / ratio). That is proportional to 1 / L at ratio = inf, so it never returns the prior;
    - MDL has q = 0.

    Parameters
    ----------
    best, rest : array_like
        The errors L* <= L' of the hypotheses with prior 0.1 and 0.9.
    ratio : array_like
        lambda / m, from 1 to inf. The theorems ask for more than 10, but 1 is enough.
    rule : {"empirical_bayes", "profile", "full_bayes", "mdl"}
        The rule.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> round(theory.underfitting_error(0.1, 0.4, 20), 4)
    0.3698
    >>> round(theory.underfitting_error(0.1, 0.4, 20, rule="full_bayes"), 4)
    0.3077
    """
    good = rate("best", best)
    bad = rate("rest", rest)
    ratio = within("ratio", ratio, 1)
    good, bad, ratio = np.broadcast_arrays(good, bad, ratio)
    if (good > bad).any():
        raise ValueError("best must not exceed rest. Swap them.")
    # A rule's tilt is what the rows add to the log odds of the good hypothesis.
    tilt = _TILTS[check_choice("rule", rule, _TILTS)]
    with np.errstate(invalid="ignore"):
        q = expit(logit(GOOD_PRIOR) + tilt(good, bad, ratio))
    return result(np.where(good == bad, bad, q * good + (1 - q) * bad))


def _empirical_bayes_tilt(good: Floats, bad: Floats, ratio: Floats) -> Floats:
    """Solve equation (36), whose root is unique since q (1 - q) (L' - L*)^2 <= L (1 - L)."""
    from scipy.optimize.elementwise import find_root

    def gap(tilt: Floats, good: Floats, bad: Floats, ratio: Floats) -> Floats:
        share_of_bad = expit(-logit(GOOD_PRIOR) - tilt)
        error = good + (bad - good) * share_of_bad
        theta = logit(np.clip(error, _LEAST_ERROR, 0.5))
        return tilt + (bad - good) / ratio * theta

    return find_root(gap, _TILT_BRACKET, args=(good, bad, ratio)).x


def _profile_tilt(good: Floats, bad: Floats, ratio: Floats) -> Floats:
    cost_of_good = entropy(np.minimum(good, 0.5))
    cost_of_bad = entropy(np.minimum(bad, 0.5))
    return (cost_of_bad - cost_of_good) / ratio


def _full_bayes_tilt(good: Floats, bad: Floats, ratio: Floats) -> Floats:
    def log_weight(error: Floats) -> Floats:
        """Return log B(1/2; a, b) less log(ratio), in a form that holds at ratio = inf."""
        a = error / ratio
        b = (1 - error) / ratio
        # B(x; a, b) is x^a / a times this hypergeometric function.
        series = hyp2f1(a, 1 - b, a + 1, 0.5)
        return np.log(series) - a * LN2 - log(error)

    return log_weight(good) - log_weight(bad)


_TILTS: dict[str, Callable[[Floats, Floats, Floats], Floats]] = {
    "empirical_bayes": _empirical_bayes_tilt,
    "profile": _profile_tilt,
    "full_bayes": _full_bayes_tilt,
    "mdl": lambda good, bad, ratio: np.full(good.shape, -np.inf),
}
