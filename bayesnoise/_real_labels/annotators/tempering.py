"""How far to trust Dawid and Skene's model, in which annotators err independently.

Two numbers discount what the model says of a row with n labels:

    P(z = k)  =  (1 - epsilon) q[k] + epsilon pi[k],   q[k] proportional to pi[k] L[k]^(1 / d)

where pi holds the class shares, L is the row's likelihood, and d = 1 + rho (n - 1) is the design
effect of a cluster sample with correlation rho. So n labels count as n / d independent ones, and on
a share epsilon of the rows they count for nothing. The labels cannot reveal either number. Both
keep their prior until rows are checked, and are then weighed by how well they predict the checks.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesnoise._base.types import Floats, Ints

_RHO = np.linspace(0, 1, 21)
_EPSILON = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8])


def _zero_or_uniform(zero: float, values: Floats) -> Floats:
    return np.append(zero, np.full(len(values) - 1, (1 - zero) / (len(values) - 1)))


# By epsilon and rho. Over half is on the model itself, so that a posterior median is the model's.
PRIOR = np.outer(_zero_or_uniform(0.98, _EPSILON), _zero_or_uniform(0.6, _RHO))


class Tempering(NamedTuple):
    """One value of rho and of epsilon. Arrays over classes and rows have the classes first."""

    rho: float = 0.0
    epsilon: float = 0.0

    @classmethod
    def at(cls, quantile: float, weights: Floats) -> Tempering:
        """Return a quantile of `weights`, which are laid out as `PRIOR` is."""
        epsilon, rho = divmod(int(weights.cumsum()[:-1].searchsorted(quantile)), len(_RHO))
        return cls(_RHO[rho], _EPSILON[epsilon])

    def proba(self, sizes: Floats, log_likelihood: Floats, labels: Floats) -> Floats:
        """Return each row's probabilities. `sizes` is proportional to pi, and `labels` holds n."""
        joint = np.exp(log_likelihood * (1 / (1 + self.rho * (labels - 1))))
        joint *= sizes
        joint *= 1 / joint.sum(axis=0)
        if self.epsilon:
            joint += self.epsilon * (sizes / sizes.sum(axis=0) - joint)
        return joint


def posterior(sizes: Floats, log_likelihood: Floats, labels: Floats, truth: Ints) -> Floats:
    """Return `PRIOR` updated by checked rows, given as to `Tempering.proba`, and their `truth`."""
    rows = np.arange(len(truth))
    joint = sizes * np.exp(log_likelihood / (1 + _RHO[:, None, None] * (labels - 1)))
    tempered = joint[:, truth, rows] / joint.sum(axis=1)
    shares, epsilon = sizes[truth, rows] / sizes.sum(axis=0), _EPSILON[:, None, None]
    with np.errstate(divide="ignore"):
        fit = np.log((1 - epsilon) * tempered + epsilon * shares).sum(axis=2)
    return softmax(np.log(PRIOR) + fit)
