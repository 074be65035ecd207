"""The functions T and U, which price a hypothesis that fits the sample by luck.

A hypothesis with true error q shows training error p with probability exp(-m kl(p || q)), so a
prior can hide one at a cost of m kl(p || q) nats. The objective of equation (4) then charges it
lambda kl(p || q) + H(p) a row, and T(q) is the least such charge. It beats an honest hypothesis
with error L* whenever T(q) < H(L*), which is why the limiting error is T's inverse at H(L*).

T (equation 16) takes the least over p <= 1/2, as the rule's condition requires. U (equation 7) is
the least over all p, and has a closed form. With the order a = lambda / (lambda - 1),

    U(q) = -(lambda - 1) ln(q^a + (1 - q)^a)    for lambda > 1,
    U(q) = -lambda ln(1 - q)                    for lambda <= 1, where the least is at p = 0.

The two agree for q <= 1/2. Beyond, T is the charge at p = 1/2, or for lambda <= 1 that at p = 0 if
it is less.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlog1py

from bayesnoise._base.numerics import LN2, entropy, log
from bayesnoise._base.types import Floats
from bayesnoise.bounds._arguments import lambdas, rate, result, within
from bayesnoise.bounds._divergence import divergence, upper

_HALF = np.array(0.5)
# Past this lambda the order rounds to 1, and U is the entropy.
_NEARLY_INFINITE = 1e17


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
    """Return `U` for arguments that are already checked."""
    rare = np.minimum(q, 1 - q)  # For lambda > 1, U is the same at q and 1 - q.
    with np.errstate(all="ignore"):
        log_common = np.log1p(-rare)
        excess = 1 / (lam - 1)  # The order, less 1.

        # Near lambda = 1 the order is huge, so the larger power is factored out.
        odds = rare / (1 - rare)
        near_one = -lam * log_common - np.log1p(odds ** (1 + excess)) / excess

        # At a large lambda the two powers sum to nearly 1, so only their shortfall is computed.
        shortfall = rare * np.expm1(excess * log(rare)) + (1 - rare) * np.expm1(excess * log_common)
        large = -np.log1p(shortfall) / excess

        up_to_one = -xlog1py(lam, -q)
        ranges = [lam > _NEARLY_INFINITE, lam > 2, lam > 1]
        value = np.select(ranges, [entropy(q), large, near_one], default=up_to_one)
    return value + 0.0  # Adding 0 turns -0.0 into 0.0.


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
    q = rate("q", q)
    lam = lambdas(lam)
    unconstrained = _u(q, lam)
    with np.errstate(invalid="ignore", over="ignore"):
        at_half = LN2 + lam * divergence(_HALF, q)
    # The objective is convex in p for lambda > 1, and otherwise least at one end.
    beyond_half = np.where(lam > 1, at_half, np.fmin(unconstrained, at_half))
    return result(np.where(q <= 0.5, unconstrained, beyond_half))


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
    level = within("level", level, 0, LN2)
    return result(_u_inverse(level, lambdas(lam)))


def _u_inverse(level: Floats, lam: Floats) -> Floats:
    """Return `U_inverse` for arguments that are already checked."""
    level, lam = np.broadcast_arrays(level, lam)
    # This closed form is the answer for lambda <= 1.
    with np.errstate(all="ignore"):
        q = np.where(level > 0, -np.expm1(-level / lam), 0.0)
    q[(lam > 1) & (level >= LN2)] = 0.5
    curved = (lam > 1) & (level > 0) & (level < LN2)
    if curved.any():
        q[curved] = _bisect(level[curved], lam[curved])
    return q


def _bisect(level: Floats, lam: Floats) -> Floats:
    """Bisect on the bits of a float, which are ordered as it is, to the last one at any scale."""
    low = np.zeros(len(level), np.int64)
    high = np.full(len(level), 0.5).view(np.int64)
    while (high - low > 1).any():
        middle = low + (high - low) // 2
        reached = _u(middle.view(np.float64), lam) >= level
        low = np.where(reached, low, middle)
        high = np.where(reached, middle, high)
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
    level = within("level", level, 0)
    lam = lambdas(lam)
    # T is the lesser of two rising curves, so it reaches a level when both have. The one at
    # p = 1/2 is ln 2 + lambda kl(1/2 || q).
    with np.errstate(all="ignore"):
        budget = np.where(np.isinf(level), np.inf, (level - LN2) / lam)
    at_half = np.where(level > LN2, upper(_HALF, np.fmax(budget, 0.0)), 0.0)
    return result(np.maximum(_u_inverse(level, lam), at_half))
