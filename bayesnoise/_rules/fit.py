"""What every rule gives: a weight for each error count, and a noise level to go with it.

Every rule's posterior is the prior reweighted by a function of the number of errors k, as in
equations (11), (14) and (15). So with the spectrum w(k), a rule states only that weight, and

    q(k) is proportional to w(k) weight(k)        the posterior of the error count
    L_S(Q) = sum of q(k) k / m                    the training error
    KL(Q || prior) = sum of q(k) log(q(k) / w(k))
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy.special import log_expit

from bayesnoise._base.numerics import NEGLIGIBLE, log, log_normalise, log_sum
from bayesnoise._base.types import Bools, Floats, Ints, Support
from bayesnoise._core.spectrum import Spectrum

# Stands in for lambda = 0 where counts other than the fewest need finite weights.
NEAR_ZERO = 1e-9
# Leave-one-out refits for each row by default up to this many rows, which takes a few seconds.
REFIT_LIMIT = 1000
# The same, for a rule whose fit is a search that takes ten times as long.
DEAR_REFIT_LIMIT = 100


@dataclass(frozen=True, eq=False)
class Fit(ABC):
    """A rule applied to a spectrum. Arrays run over the spectrum's counts, and are lazy."""

    name: ClassVar[str]

    spectrum: Spectrum
    lam: float
    support: Support = "half"

    @abstractmethod
    def log_weight(self) -> Floats:
        """Return log(dQ / d prior) at each count, up to a constant."""

    @abstractmethod
    def rate(self, counts: Ints) -> Floats:
        """Return the chance of a flipped label given each of some counts, in increasing order."""

    @abstractmethod
    def draw_theta(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Return logit(eta) given each count, drawn if the rule holds it to be random."""

    @property
    @abstractmethod
    def logit_eta(self) -> float:
        """The logit of the rule's point value or posterior mean of eta."""

    @property
    @abstractmethod
    def log_evidence(self) -> float:
        """The log of the likelihood, integrated or maximised as the rule prescribes."""

    @property
    def separable(self) -> bool:
        """Whether the weight of a count is the same whatever the masses are."""
        return False

    @property
    def matching_lambda(self) -> float:
        """The lambda to report, which a rule that takes none derives from its result."""
        return self.lam

    @property
    def refit_limit(self) -> int:
        """The most rows for which fitting once for each takes only a few seconds."""
        return REFIT_LIMIT

    def weights_without_row(self, counts: Ints, lam: float) -> tuple[Floats, Floats]:
        """Return log weights and rates on m - 1 rows, with what was fitted held fixed."""
        flat = Spectrum(self.spectrum.m - 1, counts, np.zeros(len(counts)))
        smaller = self.refit(flat, lam if self.separable else max(lam, NEAR_ZERO))
        return smaller.log_weight(), smaller.rate(counts)

    def refit(self, spectrum: Spectrum, lam: float) -> Self:
        """Apply the same rule to another spectrum."""
        return replace(self, spectrum=spectrum, lam=lam)

    @cached_property
    def log_density(self) -> Floats:
        """The log of dQ / d prior at each count."""
        weight = self.log_weight()
        masses = self.spectrum.log_masses
        # Weights can reach 1e9, so they are shifted before they meet the prior's digits.
        weight = weight - weight[np.argmax(weight + masses)]
        return weight - log_sum(weight + masses)

    @cached_property
    def log_q(self) -> Floats:
        """The log posterior probability of each count."""
        return np.minimum(log_normalise(self.spectrum.log_masses + self.log_density), 0)

    @cached_property
    def q(self) -> Floats:
        """The posterior probability of each count."""
        return np.exp(self.log_q)

    @cached_property
    def bulk(self) -> Bools:
        """Which counts have enough mass to move a mean."""
        return self.log_q >= self.log_q.max() - NEGLIGIBLE

    @cached_property
    def train_error(self) -> float:
        """The expected share of training errors, L_S(Q)."""
        errors = self.q[self.bulk] @ self.spectrum.counts[self.bulk]
        return min(float(errors) / self.spectrum.m, 1.0)

    @cached_property
    def kl(self) -> float:
        """KL(Q || prior) in nats."""
        return max(float(self.q[self.bulk] @ self.log_density[self.bulk]), 0.0)

    def logit_of_mean(self, log_eta: Floats) -> float:
        """Return logit(E[eta]) from log E[eta | k] on the bulk, even if the mean underflows."""
        log_mean = min(log_sum(self.log_q[self.bulk] + log_eta), 0.0)
        log_complement = log(-np.expm1(log_mean))
        return float(log_mean - log_complement)

    @property
    def eta(self) -> float:
        """The rule's point value or posterior mean of eta."""
        return float(np.exp(log_expit(self.logit_eta)))
