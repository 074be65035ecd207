"""Bounds for one chosen hypothesis, by a union bound over all that could have been chosen.

A hypothesis that is fixed before the rows has a binomial number of errors, so a tail bound turns
its training error into a bound that fails with probability delta. To cover a choice made on the
rows, give each hypothesis the share prior(h) of delta. That replaces ln(1 / delta) by

    ln(1 / delta) + ln(1 / prior(h)),

whose second term is the hypothesis's description length. The bounds differ in the tail that they
use: Hoeffding's, Chernoff's, or the binomial's own. The VC bound counts the ways in which an
infinite class can label the rows.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincc

from bayesnoise._base.types import Floats
from bayesnoise.bounds._arguments import capped, rate, result, sample, within
from bayesnoise.bounds._divergence import divergence, upper

# Bisection gains one bit a step, and a float has this many after its first.
_HALVINGS = 52
# A tail below exp(-500) nears the smallest float, exp(-745), and loses its accuracy.
_TINY_NATS = 500.0
# The tail is computed to a relative error well below this.
_MARGIN = 1e-11


def finite_class(
    train_error: ArrayLike, size: ArrayLike, m: ArrayLike, *, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the error of any member of a finite class: L + sqrt(ln(size / delta) / (2 m)).

    It assumes independent rows and a class fixed without them. The source is Hoeffding's
    inequality (1963) with a union bound.

    Parameters
    ----------
    train_error : array_like
        The hypothesis's training error L.
    size : array_like
        The number of hypotheses in the class.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.finite_class(0.1, 1_000, m=1_000), 4)
    0.1704
    """
    rows, surprise = sample(m, delta)
    complexity = np.log(within("size", size, 1))
    gap = np.sqrt((complexity + surprise) / (2 * rows))
    return capped(rate("train_error", train_error) + gap)


def occam(
    train_error: ArrayLike, length: ArrayLike, m: ArrayLike, *, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the error of a hypothesis with a short description.

    The bound is ``kl_upper(L, (length + ln(1 / delta)) / m)``. It assumes independent rows and a
    discrete prior fixed without them. The source is Chernoff's bound with a weighted union bound
    (Langford, "Tutorial on Practical Prediction Theory for Classification", 2005).

    Parameters
    ----------
    train_error : array_like
        The hypothesis's training error L.
    length : array_like
        Its description length, -ln prior(h), in nats.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesnoise import bounds
    >>> round(bounds.occam(0.1, np.log(1_000), m=1_000), 4)
    0.1474
    """
    rows, surprise = sample(m, delta)
    budget = (within("length", length, 0) + surprise) / rows
    return result(upper(rate("train_error", train_error), budget))


def binomial_tail(
    errors: ArrayLike, m: ArrayLike, *, length: ArrayLike = 0.0, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the error of one hypothesis by the exact binomial tail.

    The bound is the largest p with P(Binomial(m, p) <= errors) >= delta exp(-length). It assumes
    independent rows and a discrete prior fixed without them, and is never looser than `occam`.
    With no `length` it is the hold-out bound of Clopper and Pearson (1934). The source is Langford,
    "Tutorial on Practical Prediction Theory for Classification" (2005).

    Parameters
    ----------
    errors : array_like
        The *number* of rows on which the hypothesis errs.
    m : array_like
        The number of rows.
    length : array_like
        Its description length, -ln prior(h), in nats. It is 0 for a hypothesis that was fixed
        without the rows, and ln n for the best of n.
    delta : array_like
        The probability that the bound fails.

    Notes
    -----
    Past 500 nats the tail nears the smallest float, and a close upper bound stands in for it.

    Examples
    --------
    >>> import numpy as np
    >>> from bayesnoise import bounds
    >>> bounds.binomial_tail(100, 1_000, length=[0, np.log(1_000)]).round(4).tolist()
    [0.117, 0.1416]
    """
    rows, surprise = sample(m, delta)
    k = within("errors", errors, 0)
    nats = within("length", length, 0) + surprise
    k, rows, nats = np.broadcast_arrays(k, rows, nats)
    invalid = (k != np.floor(k)) | (k > rows)
    if invalid.any():
        raise ValueError(
            f"errors must be a whole number of rows from 0 to m, but holds {k[invalid][0]:g}. "
            "Give the count, and not the rate."
        )
    # Chernoff's bound lies above the answer. Bisection keeps `high` on that safe side.
    low = np.zeros(k.shape)
    high = upper(k / rows, nats / rows)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_excluded = _log_tail(k, rows, middle) < -nats * (1 + _MARGIN)
        low = np.where(is_excluded, low, middle)
        high = np.where(is_excluded, middle, high)
    return result(high)


def _log_tail(k: Floats, m: Floats, p: Floats) -> Floats:
    """Return ln P(Binomial(m, p) <= k), or where that is tiny a close upper bound on it.

    That bound takes the last term by Stirling's formula, and the others as a geometric series.
    """
    with np.errstate(all="ignore"):
        exact = np.where(k < m, np.log(betaincc(k + 1, m - k, p)), 0.0)
        # The log probability of exactly k errors, if the rate were k / m, and at the rate p.
        log_peak = np.minimum(-np.log(2 * np.pi * k * (1 - k / m)) / 2, 0)
        log_last_term = log_peak - m * divergence(k / m, p)
        log_series = np.log((m - k + 1) * p / ((m + 1) * p - k))
        return np.where(exact > -_TINY_NATS, exact, log_last_term + log_series)


def vc(
    train_error: ArrayLike, dimension: ArrayLike, m: ArrayLike, *, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the error of any member of a class of finite VC dimension d.

    The bound is L + sqrt(8 (d ln(2 e m / d) + ln(4 / delta)) / m), and 1 for m <= d. It assumes
    independent rows and a class fixed without them. The source is the inequality of Vapnik and
    Chervonenkis (1971) with Sauer's lemma.

    Parameters
    ----------
    train_error : array_like
        The hypothesis's training error L.
    dimension : array_like
        The VC dimension d, at least 1.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.vc(0.1, 3, m=10_000), 4)
    0.2644
    """
    rows, surprise = sample(m, delta)
    # The formula already exceeds 1 at d = m, and Sauer's lemma does not apply far beyond.
    d = np.minimum(within("dimension", dimension, 1), rows)
    log_growth = d * (1 + np.log(2 * rows / d))
    gap = np.sqrt(8 * (log_growth + np.log(4) + surprise) / rows)
    return capped(rate("train_error", train_error) + gap)
