"""The full Bayes posterior (equation 15): eta is integrated out.

A hypothesis with k errors on m rows has Q(h) proportional to prior(h) I(k), where

    I(k) = integral of eta^k (1 - eta)^(m - k) P(eta) d eta

P is P_lambda of Theorem 4.3, times a fixed density if there is one. `NoisePrior` does the integral.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.noise.prior import NoisePrior, effective_lambda
from bayesnoise._rules.fit import Fit


@dataclass(frozen=True, eq=False)
class FullBayes(Fit):
    """Q(h) proportional to prior(h) I(k), with I the likelihood's integral over eta."""

    name = "full_bayes"

    noise: Any = None

    @cached_property
    def prior(self) -> NoisePrior:
        """The prior on eta."""
        return NoisePrior(self.spectrum.m, self.lam, self.noise, self.support)

    @property
    def separable(self) -> bool:
        """Whether lambda is short of the limit in which only the fewest errors count."""
        return effective_lambda(self.lam) > 0

    @cached_property
    def _log_integral(self) -> Floats:
        return self.prior.log_integral(self.spectrum.counts)

    def log_weight(self) -> Floats:
        """Return log I(k)."""
        return check_possible(self._log_integral, self.noise)

    def rate(self, counts: Ints) -> Floats:
        """Return the posterior mean of sigmoid(lambda theta) given each count."""
        return np.exp(self.prior.log_mean(counts, "rate"))

    def draw_theta(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Draw logit(eta) from its posterior given each count."""
        return self.prior.draw_theta(counts, rng)

    @cached_property
    def logit_eta(self) -> float:
        """The logit of the posterior mean of eta."""
        counts = self.spectrum.counts[self.bulk]
        return self.logit_of_mean(self.prior.log_mean(counts, "eta"))

    @cached_property
    def log_evidence(self) -> float:
        """The log of P(S), with both priors normalised."""
        spectrum = self.spectrum
        return self.prior.log_evidence(spectrum.counts, spectrum.log_masses, self._log_integral)


def check_possible(log_likelihoods: Floats, noise: Any) -> Floats:
    """Refuse a known rate of 0 or 1 that every hypothesis contradicts."""
    if np.isneginf(log_likelihoods).all():
        raise ValueError(
            f"With noise={noise!r} these labels are impossible under every hypothesis. "
            "Allow a rate between 0 and 1."
        )
    return log_likelihoods
