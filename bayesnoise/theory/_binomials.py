"""The distribution of a hypothesis's error count, in logs, accurate far into both tails."""

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from bayesnoise._base.numerics import log_normalise
from bayesnoise._base.types import Floats


def log_binomial(m: int, p: float) -> Floats:
    """Return log P(k) of Binomial(m, p) for k = 0..m."""
    k = np.arange(m + 1)
    log_factorial = gammaln(k + 1)
    return (
        log_factorial[-1] - log_factorial - log_factorial[::-1] + xlogy(k, p) + xlog1py(m - k, -p)
    )


def log_blurred(m: int, errors: int, p: float) -> Floats:
    """Return log P(k) for the errors left when each of m predictions is changed with chance p.

    That is Binomial(m - errors, p) + Binomial(errors, 1 - p). With odds a = p / (1 - p), its
    generating function is (1 + a z)^(m - errors) (1 + z / a)^errors, and differentiating gives

        (k + 1) P(k + 1) = c(k) P(k) + (m - k + 1) P(k - 1),

    with c(k) linear and falling in k. Run upwards while c(k) >= 0, and downwards from m for the
    rest, this only ever adds positive terms. It takes O(m), where a convolution takes O(m^2).
    """
    odds = p / (1 - p)
    c = ((m - errors - np.arange(m + 1)) * odds + (errors - np.arange(m + 1)) / odds).tolist()
    turn = min(sum(value > 0 for value in c), m)
    ratios = [0.0] * m  # P(k + 1) / P(k)
    behind = 0.0
    for k in range(turn):
        ratios[k] = (c[k] + (m - k + 1) * behind) / (k + 1)
        behind = 1 / ratios[k]
    ahead = 0.0
    for k in range(m, turn, -1):
        ahead = ratios[k - 1] = (m - k + 1) / ((k + 1) * ahead - c[k])
    return log_normalise(np.concatenate([[0.0], np.cumsum(np.log(ratios))]))
