"""PAC-Bayes bounds on the Gibbs error: that of a hypothesis drawn from Q afresh for each row.

A union bound pays ln(1 / prior(h)) for choosing h. These bounds pay KL(Q || prior) for choosing a
distribution Q, which is less when many hypotheses fit, and finite for a continuous prior. Each
holds for all Q at once, so Q may depend on the rows in any way. The prior may not.

Most of them have the form of equation (18). With L_S(Q) the training error and L_D(Q) the true one,

    kl(L_S(Q) || L_D(Q)) <= (KL(Q || prior) + ln(C / delta)) / m,

for a constant C that depends on m. The right side is the *budget*, and the bound is the largest
true error within it.
"""

import numpy as np
from numpy.typing import ArrayLike

from bayesnoise._base.numerics import LN2, entropy
from bayesnoise._base.types import Floats
from bayesnoise.bounds._arguments import capped, lambdas, rate, result, sample, within
from bayesnoise.bounds._divergence import upper
from bayesnoise.bounds._tempering import T_inverse


def maurer_budget(kl: ArrayLike, m: ArrayLike, delta: ArrayLike, draws: ArrayLike = 1) -> Floats:
    """Return the budget on kl for a loss that depends on `draws` independent hypotheses."""
    rows, surprise = sample(m, delta)
    complexity = np.multiply(draws, within("kl", kl, 0))
    log_constant = np.log(2 * np.sqrt(rows))
    return (complexity + log_constant + surprise) / rows


def mcallester(
    train_error: ArrayLike, kl: ArrayLike, m: ArrayLike, *, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the Gibbs error by L + sqrt((KL + ln(2 m / delta)) / (2 (m - 1))).

    It assumes independent rows and a prior fixed without them. The source is McAllester (1999),
    in the form that textbooks give. `maurer` is never looser.

    Parameters
    ----------
    train_error : array_like
        The Gibbs training error L.
    kl : array_like
        KL(Q || prior), in nats.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.mcallester(0.1, 5.0, m=1_000), 4)
    0.1884
    """
    rows, surprise = sample(m, delta)
    cost = within("kl", kl, 0) + np.log(2 * rows) + surprise
    with np.errstate(divide="ignore"):  # One row gives no bound.
        gap = np.sqrt(cost / (2 * (rows - 1)))
    return capped(rate("train_error", train_error) + gap)


def seeger(
    train_error: ArrayLike, kl: ArrayLike, m: ArrayLike, *, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the Gibbs error by ``kl_upper(L, (KL + ln((m + 1) / delta)) / m)``.

    It assumes independent rows and a prior fixed without them. The source is Seeger (2002). This
    is equation (18) of the paper, whose failure probability is written there as delta / 2.

    Parameters
    ----------
    train_error : array_like
        The Gibbs training error L.
    kl : array_like
        KL(Q || prior), in nats.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.seeger(0.1, 5.0, m=1_000), 4)
    0.1596
    """
    error = rate("train_error", train_error)
    budget = _seeger_budget(kl, m, delta)
    return result(upper(error, budget))


def _seeger_budget(kl: ArrayLike, m: ArrayLike, delta: ArrayLike) -> Floats:
    rows, surprise = sample(m, delta)
    return (within("kl", kl, 0) + np.log1p(rows) + surprise) / rows


def maurer(
    train_error: ArrayLike, kl: ArrayLike, m: ArrayLike, *, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the Gibbs error by ``kl_upper(L, (KL + ln(2 sqrt(m) / delta)) / m)``.

    It assumes independent rows and a prior fixed without them. The source is Maurer, "A Note on
    the PAC Bayesian Theorem" (2004), which sharpens the m + 1 of equation (18) to 2 sqrt(m).

    Parameters
    ----------
    train_error : array_like
        The Gibbs training error L.
    kl : array_like
        KL(Q || prior), in nats.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.maurer(0.1, 5.0, m=1_000), 4)
    0.1531
    """
    error = rate("train_error", train_error)
    budget = maurer_budget(kl, m, delta)
    return result(upper(error, budget))


def catoni(
    train_error: ArrayLike, kl: ArrayLike, m: ArrayLike, *, c: ArrayLike, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the Gibbs error by (1 - exp(-c L - (KL + ln(1 / delta)) / m)) / (1 - exp(-c)).

    It assumes independent rows, and that both the prior **and c** were fixed without them: to take
    the best of n values of c, divide delta by n. The source is Catoni, "PAC-Bayesian Supervised
    Classification" (2007). The Q that minimises it is proportional to prior(h) exp(-c k).

    Parameters
    ----------
    train_error : array_like
        The Gibbs training error L.
    kl : array_like
        KL(Q || prior), in nats.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.
    c : array_like
        The positive price of one training error, in nats.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.catoni(0.1, 5.0, m=1_000, c=0.4), 4)
    0.1421
    """
    rows, surprise = sample(m, delta)
    price = within("c", c, 0, strict=True)
    error = rate("train_error", train_error)
    budget = (within("kl", kl, 0) + surprise) / rows
    exponent = price * error + budget
    with np.errstate(over="ignore"):
        bound = np.expm1(-exponent) / np.expm1(-price)
    return capped(np.maximum(bound, error))  # Only rounding can put it below the training error.


def oracle(
    competitor_error: ArrayLike,
    kl: ArrayLike,
    m: ArrayLike,
    *,
    lam: ArrayLike,
    delta: ArrayLike = 0.05,
) -> Floats:
    """Bound the Gibbs error of empirical Bayes before any data is seen: Lemma 7.1, inverted.

    If some Q* has true error L*, the error of ``empirical_bayes(tally, lam=lam)`` is at most the
    inverse of T_lambda (equation 16) at

        H(L*) + lambda (KL + ln(2 (m + 1) / delta)) / m + ln(m) sqrt(2 ln(2 / delta) / m).

    As m grows this tends to the limiting error of equation (6). It assumes independent rows, and
    a prior, a Q* and a lambda fixed without them. It does not hold for ``support="full"`` unless
    the rule is constrained.

    Parameters
    ----------
    competitor_error : array_like
        The **true** Gibbs error L* of the competitor.
    kl : array_like
        KL(Q* || prior), in nats.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.
    lam : array_like
        The rule's lambda, from 0 to inf.

    Notes
    -----
    The lemma's proof needs Q* to have training error at most 1/2. That follows when the level
    above is less than H(1/2), and otherwise the result is 1. So it is for m = 1, where the
    lemma's last term is 0 but the entropy still varies.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> bounds.oracle(0.1, 2.3, [10**4, 10**6, 10**12], lam=1).round(3).tolist()
    [0.438, 0.304, 0.278]
    """
    rows, surprise = sample(m, delta)
    lam = lambdas(lam)
    error = rate("competitor_error", competitor_error)
    # Half of delta pays for the chance in Q*'s training error, and half for equation (18).
    deviation = np.log(rows) * np.sqrt(2 * (LN2 + surprise) / rows)
    with np.errstate(invalid="ignore", over="ignore"):
        price = lam * _seeger_budget(kl, m, np.divide(delta, 2))
    level = entropy(np.minimum(error, 0.5)) + price + deviation
    informative = (level < LN2) & (rows > 1)
    bound = T_inverse(np.where(informative, level, 0.0), lam=lam)
    return result(np.where(informative, bound, 1.0))
