"""Bayesian logistic regression, by expectation propagation.

The coefficients have independent normal priors around 0. Each row's likelihood is replaced by a
Gaussian factor in its log odds, its *site*. This is chosen so that the approximation has the mean
and the variance that the true likelihood would give it (Minka, "Expectation Propagation for
Approximate Bayesian Inference").

Laplace's method would centre the Gaussian at the mode. With few errors among the checked rows the
posterior is skewed, and its mode overstates how many rows are wrong.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from bayesnoise._base.types import Bools, Floats

# Under a wide prior the logistic function is nearly a step, which Hermite's nodes would straddle.
_NODES = np.linspace(-6, 6, 49)
_WEIGHTS = softmax(-(_NODES**2) / 2)
# All sites are updated at once, which can overshoot unless the steps are shortened.
_STEP, _MOST_SWEEPS, _TOLERANCE = 0.7, 100, 2e-3


@dataclass(frozen=True, eq=False)
class LogisticPosterior:
    """A Gaussian posterior of w, where the log odds are offsets + features @ w."""

    mean: Floats
    covariance: Floats
    log_evidence: float

    @classmethod
    def fit(
        cls, features: Floats, offsets: Floats, outcomes: Bools, deviations: Floats
    ) -> LogisticPosterior:
        """Fit to rows of features, from the priors' deviations. Without rows, give the prior."""
        signs = np.where(outcomes, 1.0, -1.0)[:, None]
        site_precision, site_shift = np.zeros((2, len(outcomes)))
        for _ in range(_MOST_SWEEPS):
            precision = np.diag(deviations**-2) + (features.T * site_precision) @ features
            covariance, shift = np.linalg.inv(precision), site_shift @ features
            mean, variance = _moments(features, covariance @ shift, covariance)

            # The cavity is the approximation without the row's own site.
            cavity_precision = 1 / variance - site_precision
            cavity_shift = mean / variance - site_shift
            points = _quadrature_points(cavity_shift / cavity_precision, 1 / cavity_precision)
            weights = _WEIGHTS * expit(signs * (offsets[:, None] + points))
            likelihood = weights.sum(axis=1)
            target_mean = (weights * points).sum(axis=1) / likelihood
            squares = (points - target_mean[:, None]) ** 2
            target_variance = (weights * squares).sum(axis=1) / likelihood

            precision_step = 1 / target_variance - 1 / variance
            shift_step = target_mean / target_variance - mean / variance
            if np.abs([precision_step, shift_step]).max(initial=0) < _TOLERANCE:
                break
            site_precision += _STEP * precision_step
            site_shift += _STEP * shift_step

        # Each site is scaled so that, against its cavity, it integrates to the row's likelihood.
        log_scales = np.log(likelihood) - np.log(variance * cavity_precision) / 2
        log_scales += (cavity_shift**2 / cavity_precision - mean**2 / variance) / 2
        log_volume = np.linalg.slogdet(covariance)[1] / 2 - np.log(deviations).sum()
        log_evidence = log_scales.sum() + log_volume + shift @ covariance @ shift / 2
        return cls(covariance @ shift, covariance, float(log_evidence))

    def probability(self, features: Floats, offsets: Floats) -> Floats:
        """Return the posterior mean of each row's probability."""
        points = _quadrature_points(*_moments(features, self.mean, self.covariance))
        return expit(offsets[:, None] + points) @ _WEIGHTS

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Return draws of w, one to a row."""
        return rng.multivariate_normal(self.mean, self.covariance, size, method="cholesky")


@dataclass(frozen=True, eq=False)
class LogisticMixture:
    """The posterior under a mixture of priors, which the evidence weighs."""

    parts: tuple[LogisticPosterior, ...]
    shares: Floats

    @classmethod
    def fit(
        cls,
        features: Floats,
        offsets: Floats,
        outcomes: Bools,
        deviations: Floats,
        prior_shares: Sequence[float],
    ) -> LogisticMixture:
        """Fit as `LogisticPosterior` does, with a row of `deviations` for each prior."""
        parts = tuple(LogisticPosterior.fit(features, offsets, outcomes, row) for row in deviations)
        return cls(parts, softmax(np.log(prior_shares) + [part.log_evidence for part in parts]))

    def probability(self, features: Floats, offsets: Floats) -> Floats:
        """Return the posterior mean of each row's probability."""
        by_part = [part.probability(features, offsets) for part in self.parts]
        return np.minimum(self.shares @ by_part, 1.0)

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Return independent draws of w, one to a row."""
        chosen = rng.choice(len(self.parts), size, p=self.shares)
        return np.stack([part.draw(size, rng) for part in self.parts])[chosen, np.arange(size)]


def _moments(features: Floats, mean: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    return features @ mean, (features @ covariance * features).sum(axis=1)


def _quadrature_points(mean: Floats, variance: Floats) -> Floats:
    return mean[:, None] + np.sqrt(variance)[:, None] * _NODES
