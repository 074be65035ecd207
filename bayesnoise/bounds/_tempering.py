"""The functions T and U, which price a hypothesis that fits the sample by luck.

A hypothesis with true error q shows training error p with probability exp(-m kl(p || q)), so a
prior can hide one at a cost of m kl(p || q) nats. The objective of equation (4) then charges it
lambda kl(p || q) + H(p) a row, and T(q) is the least such charge. It beats an honest hypothesis
with error L* whenever T(q) < H(L*), which is why the limiting error is T's inverse at H(L*).
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlog1py

from bayesnoise._base.numerics import LN2, entropy, log
from bayesnoise._base.types import Floats
from bayesnoise.bounds._arguments import lambdas, rate, result, within
from bayesnoise.bounds._divergence import divergence, upper

_HALF = np.array(0.5)


def U(q: ArrayLike, *, lam: ArrayLike) -> Floats:
    """Return U_lambda(q) of equation (7), in nats.

    For lambda > 1 this is the Renyi entropy of order lambda / (lambda - 1), which is H(q) at
    lambda = inf. For lambda <= 1 it is continued as -lambda ln(1 - q), so that equation (6) reads
    ``U_inverse(H(L*))`` for every lambda.

    Parameters
    ----------
    q : array_like
        An error rate.
    lam : array_like
        From 0 to inf.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> theory.U(0.2, lam=[1, 2, float("inf")]).round(4).tolist()
    [0.2231, 0.3857, 0.5004]
    """
    return result(_u(rate("q", q), lambdas(lam)))


def _u(q: Floats, lam: Floats) -> Floats:
    rare = np.minimum(q, 1 - q)
    with np.errstate(all="ignore"):
        excess = 1 / (lam - 1)  # The order, less 1.
        # Two forms of -(lambda - 1) ln(q^order + (1 - q)^order), each accurate in its own range.
        near_one = -lam * np.log1p(-rare) - np.log1p((rare / (1 - rare)) ** (1 + excess)) / excess
        shortfall = rare * np.expm1(excess * log(rare))
        shortfall = shortfall + (1 - rare) * np.expm1(excess * np.log1p(-rare))
        large = -np.log1p(shortfall) / excess
        renyi = np.where(lam > 1e17, entropy(q), np.where(lam > 2, large, near_one))
        return np.where(lam > 1, renyi, -xlog1py(lam, -q)) + 0.0


def T(q: ArrayLike, *, lam: ArrayLike) -> Floats:
    """Return T_lambda(q), the least lambda kl(p || q) + H(p) over p <= 1/2 (equation 16), in nats.

    It equals `U` for q <= 1/2. Beyond, the least value may lie at p = 1/2.

    Parameters
    ----------
    q : array_like
        An error rate.
    lam : array_like
        From 0 to inf.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> theory.T([0.2, 0.8], lam=2).round(4).tolist()
    [0.3857, 1.1394]
    """
    q, lam = rate("q", q), lambdas(lam)
    inside = _u(q, lam)
    with np.errstate(invalid="ignore", over="ignore"):
        at_half = LN2 + lam * divergence(_HALF, q)
    # The objective is convex in p for lambda > 1, and otherwise least at one end.
    return result(np.where(q <= 0.5, inside, np.where(lam > 1, at_half, np.fmin(inside, at_half))))


def U_inverse(level: ArrayLike, *, lam: ArrayLike) -> Floats:
    """Return the q at which `U` first reaches `level`, or 1 at lambda = 0.

    Parameters
    ----------
    level : array_like
        In nats, from 0 to ln 2, the range of the entropy.
    lam : array_like
        From 0 to inf.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> round(theory.U_inverse(theory.U(0.2, lam=3), lam=3), 12)
    0.2
    """
    return result(_u_inverse(within("level", level, 0, LN2), lambdas(lam)))


def _u_inverse(level: Floats, lam: Floats) -> Floats:
    level, lam = np.broadcast_arrays(level, lam)
    with np.errstate(all="ignore"):
        q = np.where(level > 0, -np.expm1(-level / lam), 0.0)
    q[(lam > 1) & (level >= LN2)] = 0.5
    curved = (lam > 1) & (level > 0) & (level < LN2)
    if curved.any():
        q[curved] = _bisect(level[curved], lam[curved])
    return q


def _bisect(level: Floats, lam: Floats) -> Floats:
    """Bisect on the bits of a float, which are ordered as it is, to the last one at any scale."""
    low, high = np.zeros(len(level), np.int64), np.full(len(level), 0.5).view(np.int64)
    while (high - low > 1).any():
        middle = low + (high - low) // 2
        reached = _u(middle.view(np.float64), lam) >= level
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    return high.view(np.float64)


def T_inverse(level: ArrayLike, *, lam: ArrayLike) -> Floats:
    """Return the q at which `T` first reaches `level`, or 1 if it never does.

    Parameters
    ----------
    level : array_like
        In nats, from 0 to inf.
    lam : array_like
        From 0 to inf.

    Examples
    --------
    >>> from bayesnoise import theory
    >>> theory.T_inverse(theory.T([0.2, 0.8], lam=2), lam=2).round(12).tolist()
    [0.2, 0.8]
    """
    level, lam = within("level", level, 0), lambdas(lam)
    with np.errstate(all="ignore"):
        budget = np.where(np.isinf(level), np.inf, (level - LN2) / lam)
    at_half = np.where(level > LN2, upper(_HALF, np.fmax(budget, 0.0)), 0.0)
    return result(np.maximum(_u_inverse(level, lam), at_half))
