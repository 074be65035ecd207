"""Posteriors of Gibbs form: Q(h) proportional to prior(h) exp(k theta), for a single theta."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, xlog1py, xlogy

from bayesnoise._base.numerics import log_sum, softplus
from bayesnoise._base.types import Floats, Ints
from bayesnoise._rules.fit import NEAR_ZERO, Fit, tilt


@dataclass(frozen=True, eq=False)
class Tilted(Fit):
    """The posterior of h given one value of eta, which a subclass chooses as `logit_eta`."""

    def log_weight(self) -> Floats:
        """Return k theta."""
        return tilt(self.spectrum.counts, self.logit_eta)

    def rate(self, counts: Ints) -> Floats:
        """Return L_S(Q), which equals sigmoid(lambda theta) wherever theta is self-consistent."""
        return np.full(len(counts), min(self.train_error, 0.5 if self.support == "half" else 1.0))

    def draw_theta(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Return the one theta."""
        return np.full(len(counts), self.logit_eta)

    def weights_without_row(self, counts: Ints, lam: float) -> tuple[Floats, Floats]:
        """Return the weights and rates at the same theta."""
        # A finite stand-in lets a row's own fewest errors win where theta is infinite.
        theta = float(np.clip(self.logit_eta, -1 / NEAR_ZERO, 1 / NEAR_ZERO))
        return (counts - self.spectrum.counts[np.argmax(self.q)]) * theta, self.rate(counts)

    @property
    def log_evidence(self) -> float:
        """The log of P(S | eta) at the chosen eta."""
        theta, (counts, m) = self.logit_eta, (self.spectrum.counts, self.spectrum.m)
        if np.isinf(theta):
            likelihood = xlogy(counts, expit(theta)) + xlog1py(m - counts, -expit(theta))
        else:
            likelihood = counts * theta - m * softplus(theta)
        return log_sum(self.spectrum.log_masses + likelihood)


@dataclass(frozen=True, eq=False)
class FixedTilt(Tilted):
    """The posterior at a given theta."""

    name = "gibbs"

    theta: float = 0.0

    @property
    def logit_eta(self) -> float:
        """The given theta."""
        return self.theta
