"""The divergence kl(q || p) between two coins, and its inverses in p.

A training error q and a true error p differ by more than kl(q || p) = b with probability about
exp(-m b). So the tightest bounds state a budget b, and the error rates within it form an interval.

kl is convex in p. Newton's method, started outside the interval from a closed-form bound, therefore
moves towards its end and never enters it. The last step outwards covers the rounding.
"""

import numpy as np
from numpy.typing import ArrayLike

from bayesnoise._base.numerics import entropy
from bayesnoise._base.types import Floats
from bayesnoise.bounds._arguments import rate, result, within

_EPS = float(np.finfo(float).eps)
_TINY = float(np.finfo(float).tiny)
_MAX_STEPS = 60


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
        return np.maximum(_term(q, p, p - q) + _term(1 - q, 1 - p, q - p), 0.0)


def _term(a: Floats, b: Floats, gap: Floats) -> Floats:
    """Return a ln(a/b). Close to b = a, only the exact `gap` = b - a keeps the digits."""
    log_ratio = np.where(np.abs(gap) < a / 2, np.log1p(gap / a), np.log(b / a))
    overflowed = log_ratio == np.inf
    return np.where(a > 0, -a * np.where(overflowed, -np.log(a), log_ratio), 0.0)


def upper(q: Floats, budget: Floats) -> Floats:
    """Return `kl_upper` for arguments that are already checked."""
    with np.errstate(all="ignore"):
        root = np.sqrt(2 * budget)
        reach = np.fmin(root * np.sqrt(q) + 2 * budget, root * np.sqrt(1 - q))
        start = np.fmin(q + reach, -np.expm1(-(budget + entropy(q)) / (1 - q)))
        p = _newton(q, budget, start, q, 1 - _EPS / 2)
    return np.where(budget > 0, np.minimum(np.fmax(p, q) * (1 + 16 * _EPS) + _TINY, 1.0), q)


def lower(q: Floats, budget: Floats) -> Floats:
    """Return `kl_lower` for arguments that are already checked."""
    with np.errstate(all="ignore"):
        root = np.sqrt(2 * budget)
        reach = np.fmin(root * np.sqrt(1 - q) + 2 * budget, root * np.sqrt(q))
        start = np.fmax(q - reach, np.exp(-(budget + entropy(q)) / q))
        p = _newton(q, budget, start, _TINY, q)
        # Far below q, p is an exponential of the budget and inherits its rounding.
        margin = _EPS * (16 + 4 * np.log(q / p))
        return np.where(budget > 0, np.fmax(p * (1 - margin) - 2 * _TINY, 0.0), q)


def _newton(
    q: Floats, budget: Floats, start: Floats, low: Floats | float, high: Floats | float
) -> Floats:
    """Solve kl(q || p) = budget for p in [low, high]. Each entry stops on its own."""
    p = np.minimum(np.fmax(start, low), high)
    moving = np.ones(p.shape, bool)
    for _ in range(_MAX_STEPS):
        excess = divergence(q, p) - budget
        # At p = q the slope is 0, and the root is closer than the next float.
        step = np.where(moving & (excess > 0) & (p != q), excess / (p - q) * (p * (1 - p)), 0.0)
        previous, p = p, np.minimum(np.fmax(p - step, low), high)
        moving = np.abs(p - previous) > 2 * _EPS * p
        if not moving.any():
            break
    return p
