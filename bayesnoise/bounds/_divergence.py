"""The divergence kl(q || p) between two coins, and its inverses in p.

A training error q and a true error p differ by more than kl(q || p) = b with probability about
exp(-m b). So the tightest bounds state a budget b, and the error rates within it form an interval.

kl is convex in p. Newton's method, started outside the interval from a closed-form bound, therefore
moves towards its end and never enters it. The last step outwards covers the rounding.

There are two such starts, and the nearer is taken:

- For a small budget, kl(q || p) >= (p - q)^2 / (2 max(p, q)), and the same for 1 - p and 1 - q.
- For a large one, drop one of the two positive terms of kl(q || p) + H(q), which is
  -q ln(p) - (1 - q) ln(1 - p), and solve for p.
"""

import numpy as np
from numpy.typing import ArrayLike

from bayesnoise._base.numerics import entropy
from bayesnoise._base.types import Floats
from bayesnoise.bounds._arguments import rate, result, within

_EPS = float(np.finfo(float).eps)
_TINY = float(np.finfo(float).tiny)
# Newton's method needs a handful of steps from these starts, so this only guards the loop.
_MAX_STEPS = 60
# The root is moved outwards by this many units of rounding, more than the steps can lose.
_OUTWARD_UNITS = 16


def kl(q: ArrayLike, p: ArrayLike) -> Floats:
    """Return kl(q || p) = q ln(q/p) + (1 - q) ln((1 - q)/(1 - p)), in nats.

    Parameters
    ----------
    q, p : array_like
        Probabilities.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> bounds.kl([0.1, 0.5, 0.0], 0.5).round(4).tolist()
    [0.3681, 0.0, 0.6931]
    """
    return result(divergence(rate("q", q), rate("p", p)))


def kl_upper(q: ArrayLike, budget: ArrayLike) -> Floats:
    """Return the largest p with kl(q || p) <= budget, rounded up.

    Parameters
    ----------
    q : array_like
        An observed rate.
    budget : array_like
        In nats, from 0 to inf.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.kl_upper(0.1, 0.05), 6)
    0.220079
    """
    return result(upper(rate("q", q), within("budget", budget, 0)))


def kl_lower(q: ArrayLike, budget: ArrayLike) -> Floats:
    """Return the smallest p with kl(q || p) <= budget, rounded down.

    Parameters
    ----------
    q : array_like
        An observed rate.
    budget : array_like
        In nats, from 0 to inf.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.kl_lower(0.1, 0.05), 6)
    0.031278
    """
    return result(lower(rate("q", q), within("budget", budget, 0)))


def divergence(q: Floats, p: Floats) -> Floats:
    """Return kl(q || p) for arguments that are already checked."""
    with np.errstate(all="ignore"):
        of_heads = _term(q, p, gap=p - q)
        of_tails = _term(1 - q, 1 - p, gap=q - p)
        return np.maximum(of_heads + of_tails, 0.0)


def _term(a: Floats, b: Floats, gap: Floats) -> Floats:
    """Return a ln(a/b). Close to b = a, only the exact `gap` = b - a keeps the digits."""
    is_close = np.abs(gap) < a / 2
    log_ratio = np.where(is_close, np.log1p(gap / a), np.log(b / a))
    # b / a overflows only for so small an a that ln(b) is negligible beside ln(a).
    log_ratio = np.where(log_ratio == np.inf, -np.log(a), log_ratio)
    return np.where(a > 0, -a * log_ratio, 0.0)


def upper(q: Floats, budget: Floats) -> Floats:
    """Return `kl_upper` for arguments that are already checked."""
    with np.errstate(all="ignore"):
        if_small = q + _largest_rise(q, 1 - q, budget)
        if_large = -np.expm1(-(budget + entropy(q)) / (1 - q))
        start = np.fmin(if_small, if_large)
        below_one = 1 - _EPS / 2
        p = _newton(q, budget, start, low=q, high=below_one)
    rounded_up = np.fmax(p, q) * (1 + _OUTWARD_UNITS * _EPS) + _TINY
    return np.where(budget > 0, np.minimum(rounded_up, 1.0), q)


def lower(q: Floats, budget: Floats) -> Floats:
    """Return `kl_lower` for arguments that are already checked."""
    with np.errstate(all="ignore"):
        if_small = q - _largest_rise(1 - q, q, budget)
        if_large = np.exp(-(budget + entropy(q)) / q)
        start = np.fmax(if_small, if_large)
        p = _newton(q, budget, start, low=_TINY, high=q)
        # Far below q, p is an exponential of the budget and inherits its rounding.
        margin = _EPS * (_OUTWARD_UNITS + 4 * np.log(q / p))
        rounded_down = p * (1 - margin) - 2 * _TINY
        return np.where(budget > 0, np.fmax(rounded_down, 0.0), q)


def _largest_rise(rising: Floats, falling: Floats, budget: Floats) -> Floats:
    """Bound how much probability can move from one side of a coin to the other within a budget."""
    root = np.sqrt(2 * budget)
    by_rising_side = root * np.sqrt(rising) + 2 * budget
    by_falling_side = root * np.sqrt(falling)
    return np.fmin(by_rising_side, by_falling_side)


def _newton(
    q: Floats, budget: Floats, start: Floats, low: Floats | float, high: Floats | float
) -> Floats:
    """Solve kl(q || p) = budget for p in [low, high]. Each entry stops on its own."""
    p = np.minimum(np.fmax(start, low), high)  # Unlike clip, fmax also replaces a NaN.
    moving = np.ones(p.shape, bool)
    for _ in range(_MAX_STEPS):
        excess = divergence(q, p) - budget
        # The slope is (p - q) / (p (1 - p)). At p = q the root is closer than the next float.
        takes_step = moving & (excess > 0) & (p != q)
        step = np.where(takes_step, excess / (p - q) * (p * (1 - p)), 0.0)
        previous = p
        p = np.minimum(np.fmax(p - step, low), high)
        moving = np.abs(p - previous) > 2 * _EPS * p
        if not moving.any():
            break
    return p
