"""Bounds on the error of the majority vote of Q.

Let W be the share of Q that errs on a random row. The vote errs only if W >= 1/2, so a tail
inequality on W bounds its error, with ties counted as errors:

- Markov's gives 2 E[W], twice the Gibbs error;
- Markov's on W^2 gives 4 E[W^2], four times the tandem loss, the chance that two draws both err;
- Cantelli's gives the C-bound, from the Gibbs error and the disagreement E[2 W (1 - W)].

The last two concern pairs of hypotheses, whose divergence from the prior is 2 KL.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincc, gammaln

from bayesnoise._base.numerics import LN2
from bayesnoise._base.types import Floats
from bayesnoise.bounds._arguments import ROUNDING, capped, rate, result, sample, within
from bayesnoise.bounds._divergence import lower, upper
from bayesnoise.bounds._pac_bayes import maurer, maurer_budget

# Past this many rows, the moment's series is more accurate than its closed form.
_CLOSED_FORM_ROWS = 1_000


def first_order(
    train_error: ArrayLike, kl: ArrayLike, m: ArrayLike, *, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the error of the majority vote by twice the `maurer` bound.

    It assumes independent rows and a prior fixed without them. The source is Langford and
    Shawe-Taylor, "PAC-Bayes & Margins" (2002).

    Parameters
    ----------
    train_error : array_like
        The Gibbs training error, not the vote's.
    kl : array_like
        KL(Q || prior), in nats.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.first_order(0.2, 2.0, m=1_000), 4)
    0.5151
    """
    return capped(2 * maurer(train_error, kl, m, delta=delta))


def tandem(
    tandem_loss: ArrayLike, kl: ArrayLike, m: ArrayLike, *, delta: ArrayLike = 0.05
) -> Floats:
    """Bound the error of the vote by ``4 kl_upper(e, (2 KL + ln(2 sqrt(m) / delta)) / m)``.

    It assumes independent rows and a prior fixed without them. The source is Masegosa, Lorenzen,
    Igel and Seldin, "Second Order PAC-Bayesian Bounds for the Weighted Majority Vote" (2020).

    Parameters
    ----------
    tandem_loss : array_like
        The mean e over training rows of Q(h errs on the row)^2.
    kl : array_like
        KL(Q || prior), in nats.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.tandem(0.05, 2.0, m=1_000), 4)
    0.3572
    """
    loss = rate("tandem_loss", tandem_loss)
    budget = maurer_budget(kl, m, delta, draws=2)
    return capped(4 * upper(loss, budget))


def c_bound(
    train_error: ArrayLike,
    disagreement: ArrayLike,
    kl: ArrayLike,
    m: ArrayLike,
    *,
    delta: ArrayLike = 0.05,
) -> Floats:
    """Bound the error of the majority vote by 1 - (1 - 2 r)^2 / (1 - 2 d).

    Here r is an upper bound on the Gibbs error and d a lower bound on the disagreement, each at
    delta / 2. It assumes independent rows and a prior fixed without them. The source is PAC-bound
    1 of Germain, Lacasse, Laviolette, Marchand and Roy, "Risk Bounds for the Majority Vote" (2015).

    Parameters
    ----------
    train_error : array_like
        The Gibbs training error, not the vote's.
    disagreement : array_like
        The share of training rows on which two independent draws from Q differ, on average.
    kl : array_like
        KL(Q || prior), in nats.
    m, delta : array_like
        The number of rows, and the probability that the bound fails.

    Examples
    --------
    >>> from bayesnoise import bounds
    >>> round(bounds.c_bound(0.2, 0.3, 2.0, m=1_000), 4)
    0.5605
    """
    rows, surprise = sample(m, delta)
    error = rate("train_error", train_error)
    split = within("disagreement", disagreement, 0, 0.5)
    if (split > 2 * error * (1 - error) + ROUNDING).any():
        raise ValueError(
            "disagreement cannot exceed 2 train_error (1 - train_error). Measure both on the same "
            "rows and under the same Q."
        )
    complexity = within("kl", kl, 0)
    confidence = np.log(_moment(rows)) + LN2 + surprise  # The ln 2 halves delta.
    most_error = upper(error, (complexity + confidence) / rows)
    least_split = lower(split, (2 * complexity + confidence) / rows)
    return result(cantelli(most_error, least_split))


def cantelli(gibbs: Floats, disagreement: Floats) -> Floats:
    """Return the C-bound from an upper bound on the Gibbs error and a lower one on disagreement."""
    # The margin of the vote on a row is 1 - 2 W.
    mean_margin = 1 - 2 * np.minimum(gibbs, 0.5)
    mean_squared_margin = 1 - 2 * disagreement
    return np.maximum(1 - mean_margin**2 / mean_squared_margin, 0.0)


def _moment(m: Floats) -> Floats:
    """Return E exp(m kl(k/m || p)) for a binomial k, which is 1 plus Ramanujan's Q(m)."""
    few = np.minimum(m, _CLOSED_FORM_ROWS)
    log_factor = gammaln(few + 1) + few - few * np.log(few)  # This is m! e^m / m^m.
    closed_form = np.exp(log_factor) * gammaincc(few, few)
    stirling_correction = 1 + (1 + 1 / (24 * m)) / (12 * m)
    series = np.sqrt(np.pi * m / 2) * stirling_correction - 1 / 3 - 4 / (135 * m)
    return 1 + np.where(m <= _CLOSED_FORM_ROWS, closed_form, series)
