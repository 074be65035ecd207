"""Bayesian logistic regression, by expectation propagation.

The coefficients have independent standard normal priors, so a feature's scale is its prior
deviation. Each row's likelihood is replaced by a Gaussian factor in its log odds, its *site*. This
is chosen so that the approximation has the mean and the variance that the true likelihood would
give it (Minka, "Expectation Propagation for Approximate Bayesian Inference").

Laplace's method would centre the Gaussian at the mode. With few errors among the checked rows the
posterior is skewed, and its mode overstates how many rows are wrong.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayesnoise._base.types import Bools, Floats

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_WEIGHTS /= _WEIGHTS.sum()
# All sites are updated at once, which can overshoot unless the steps are shortened.
_STEP, _MOST_SWEEPS, _TOLERANCE = 0.7, 100, 2e-3


@dataclass(frozen=True, eq=False)
class LogisticPosterior:
    """A Gaussian posterior of w, where the log odds are offsets + features @ w."""

    mean: Floats
    covariance: Floats

    @classmethod
    def fit(cls, features: Floats, offsets: Floats, outcomes: Bools) -> LogisticPosterior:
        """Fit to rows of features. Without rows, the result is the prior."""
        signs = np.where(outcomes, 1.0, -1.0)[:, None]
        site_precision, site_shift = np.zeros((2, len(outcomes)))
        for _ in range(_MOST_SWEEPS):
            precision = np.eye(features.shape[1]) + (features.T * site_precision) @ features
            covariance = np.linalg.inv(precision)
            posterior = cls(covariance @ (site_shift @ features), covariance)
            mean, variance = posterior._moments(features)

            # The cavity is the approximation without the row's own site.
            cavity_precision = 1 / variance - site_precision
            cavity_shift = mean / variance - site_shift
            points = _quadrature_points(cavity_shift / cavity_precision, 1 / cavity_precision)
            weights = _WEIGHTS * expit(signs * (offsets[:, None] + points))
            target_mean = np.average(points, axis=1, weights=weights)
            target_variance = np.average((points - target_mean[:, None]) ** 2, 1, weights)

            precision_step = 1 / target_variance - 1 / variance
            shift_step = target_mean / target_variance - mean / variance
            if (
                max(np.abs(step).max(initial=0) for step in (precision_step, shift_step))
                < _TOLERANCE
            ):
                break
            site_precision += _STEP * precision_step
            site_shift += _STEP * shift_step
        return posterior

    def probability(self, features: Floats, offsets: Floats) -> Floats:
        """Return the posterior mean of each row's probability."""
        return expit(offsets[:, None] + _quadrature_points(*self._moments(features))) @ _WEIGHTS

    def draw(
        self, features: Floats, offsets: Floats, size: int, rng: np.random.Generator
    ) -> Floats:
        """Return joint draws of the rows' probabilities, with shape (size, rows)."""
        coefficients = rng.multivariate_normal(self.mean, self.covariance, size, method="cholesky")
        return expit(offsets + coefficients @ features.T)

    def _moments(self, features: Floats) -> tuple[Floats, Floats]:
        return features @ self.mean, (features @ self.covariance * features).sum(axis=1)


def _quadrature_points(mean: Floats, variance: Floats) -> Floats:
    return mean[:, None] + np.sqrt(variance)[:, None] * _NODES
