"""Bounds for one chosen hypothesis, by a union bound over all that could have been chosen."""

import numpy as np
from numpy.typing import ArrayLike

from bayesnoise._base.types import Floats
from bayesnoise.bounds._arguments import capped, rate, result, sample, within
from bayesnoise.bounds._divergence import upper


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
    return capped(rate("train_error", train_error) + np.sqrt((complexity + surprise) / (2 * rows)))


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
