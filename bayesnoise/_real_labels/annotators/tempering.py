"""How far to trust Dawid and Skene's model, in which annotators err independently.

Two numbers discount what the model says of a row with n labels:

    P(z = k)  =  (1 - epsilon) q[k] + epsilon pi[k],   q[k] proportional to pi[k] L[k]^(1 / d)

where pi holds the class shares, L is the row's likelihood, and d = 1 + rho (n - 1) is the design
effect of a cluster sample with correlation rho. So n labels count as n / d independent ones, and on
a share epsilon of the rows they count for nothing. The labels cannot measure either number, though
they can show that the model fails. Checked rows weigh each pair by how well it predicts them.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.annotators.annotations import Annotations

_RHO = np.linspace(0, 1, 21)
_EPSILON = np.array([0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8])


# The correlation of errors is measured on the busiest annotators, and on so many of their rows.
_MOST_ANNOTATORS, _MOST_ROWS = 50, 5000
_CLEAR_CORRELATION = 0.1


def prior(dependent: bool) -> Floats:
    """Return the prior, by epsilon and rho, given the verdict of `err_together`.

    Unless the model has failed, it gets over half, so that a posterior median is the model's own.
    """
    rho = _zero_or_uniform(1 / len(_RHO) if dependent else 0.6, _RHO)
    return np.outer(_zero_or_uniform(0.98, _EPSILON), rho)


def _zero_or_uniform(zero: float, values: Floats) -> Floats:
    return np.append(zero, np.full(len(values) - 1, (1 - zero) / (len(values) - 1)))


def err_together(data: Annotations, truth: Ints, confusion: Floats) -> bool:
    """Return whether pairs of annotators' errors are correlated, given a draw from the model.

    The mean squared correlation over pairs must exceed 0.1^2 by three standard errors.
    """
    labels = np.bincount(data.annotator, minlength=len(data.names)) * ~data.single_class()
    busiest = np.argsort(-labels, kind="stable")[: min(_MOST_ANNOTATORS, np.count_nonzero(labels))]
    column = np.full(len(labels), -1)
    column[busiest] = np.arange(len(busiest))
    kept = np.flatnonzero(column[data.annotator] >= 0)
    line = np.unique(data.row[kept], return_inverse=True)[1]
    stride = 1 + line.max(initial=0) // _MOST_ROWS
    kept, line = kept[line % stride == 0], line[line % stride == 0] // stride

    annotator, true = data.annotator[kept], truth[data.row[kept]]
    expected = confusion[annotator, true, true]
    residual = np.zeros((line.max(initial=0) + 1, len(busiest)))
    deviation = (data.label[kept] == true) - expected
    residual[line, column[annotator]] = deviation / np.sqrt(expected * (1 - expected))

    # Products over two different rows estimate a pair's squared correlation without bias.
    def over_pairs(values: Floats) -> float:
        return float(np.triu((values.T @ values) ** 2 - (values**2).T @ values**2, 1).sum())

    terms = over_pairs((residual != 0).astype(float))
    return bool(over_pairs(residual) > _CLEAR_CORRELATION**2 * terms + 3 * np.sqrt(2 * terms))


class Tempering(NamedTuple):
    """One value of rho and of epsilon. Arrays over classes and rows have the classes first."""

    rho: float = 0.0
    epsilon: float = 0.0

    @classmethod
    def at(cls, quantile: float, weights: Floats) -> Tempering:
        """Return a quantile of `weights`, which are laid out as in `prior`."""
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


def posterior(
    weights: Floats, sizes: Floats, log_likelihood: Floats, labels: Floats, truth: Ints
) -> Floats:
    """Update `weights` by checked rows, given as to `Tempering.proba`, and their `truth`."""
    rows = np.arange(len(truth))
    joint = sizes * np.exp(log_likelihood / (1 + _RHO[:, None, None] * (labels - 1)))
    tempered = joint[:, truth, rows] / joint.sum(axis=1)
    shares, epsilon = sizes[truth, rows] / sizes.sum(axis=0), _EPSILON[:, None, None]
    with np.errstate(divide="ignore"):
        fit = np.log((1 - epsilon) * tempered + epsilon * shares).sum(axis=2)
    return softmax(np.log(weights) + fit)
