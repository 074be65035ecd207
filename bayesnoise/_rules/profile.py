"""The profile posterior (equation 14): each hypothesis is judged at its own best eta.

For a hypothesis with k errors on m rows, P(S | eta, h) P_lambda(eta) peaks at

    logit(eta) = logit(k / m) / lambda

where it equals exp(-(m / lambda) H(k / m)), with H the entropy in nats. That is the hypothesis's
weight. We call m H(k / m) its *code*: the nats that say which labels are wrong. On the half support
eta stops at 1/2, so the code stays level from k = m/2 on.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_expit, logit

from bayesnoise._base.numerics import entropy, log, log_sum
from bayesnoise._base.types import HIGHEST_RATE, Floats, Ints, Support
from bayesnoise._core.noise.prior import effective_lambda
from bayesnoise._rules.fit import NEAR_ZERO, Fit
from bayesnoise._rules.tilted import check_feasible, least_tilt, tilt


def folded(counts: Ints, m: int, support: Support) -> Floats:
    """Return counts of at most m/2 with the same entropy, exactly equal where entropies tie."""
    limit = m / 2 if support == "half" else m - counts
    return np.minimum(counts, limit, dtype=float)


def entropy_code(counts: Ints, m: int, support: Support) -> Floats:
    """Return m H(k/m) in nats. On the half support it stays level past m/2."""
    return m * entropy(folded(counts, m, support) / m)


def temper(code: Floats, lam: float) -> Floats:
    """Return -code / lambda up to a constant, with its limits at lambda = 0 and inf."""
    excess = code - code.min()
    if effective_lambda(lam) == 0:
        return np.where(excess > 0, -np.inf, 0.0)
    return -excess / lam


def own_rate(counts: Ints, m: int, support: Support) -> Floats:
    """Return the error rates k/m, within the support."""
    return np.minimum(counts / m, HIGHEST_RATE[support])


def own_theta(rates: Floats, lam: float) -> Floats:
    """Return logit(rate) / lambda. A logit of 0 or infinity stays so in both limits of lambda."""
    logits = logit(rates)
    fixed = (logits == 0) | np.isinf(logits)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(fixed, logits, logits / np.float64(lam))


def log_maximum(log_prior: Floats, code: Floats, lam: float) -> float:
    """Return the log of the sum of prior(h) exp(-code(h) / lambda)."""
    log_total = log_sum(log_prior + temper(code, lam))
    # `temper` measures each code from the shortest, which is put back here.
    shortest = float(code.min())
    if shortest == 0:
        return log_total
    return log_total - shortest / lam if lam else -np.inf


@dataclass(frozen=True, eq=False)
class Maximised(Fit):
    """A rule in which eta is, for each hypothesis, the maximiser sigmoid(logit(k/m) / lambda)."""

    def rate(self, counts: Ints) -> Floats:
        """Return each count's own error rate, within the support."""
        return own_rate(counts, self.spectrum.m, self.support)

    def theta(self, counts: Ints) -> Floats:
        """Return the maximiser for each count."""
        return own_theta(self.rate(counts), self.lam)

    def draw_theta(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Return the maximiser for each count."""
        return self.theta(counts)

    @cached_property
    def logit_eta(self) -> float:
        """The logit of the mean maximiser."""
        theta = self.theta(self.spectrum.counts[self.bulk])
        return self.logit_of_mean(log_expit(theta))


@dataclass(frozen=True, eq=False)
class Profile(Maximised):
    """Q(h) proportional to prior(h) exp(-(m / lambda) H(k/m)), tilted if `constrained`."""

    name = "profile"

    constrained: bool = False

    @property
    def separable(self) -> bool:
        """Whether neither the constraint nor the limit makes one count's weight rest on others."""
        return not self.constrained and effective_lambda(self.lam) > 0

    def log_weight(self) -> Floats:
        """Return the tempered entropy, tilted just enough to meet the constraint."""
        spectrum = self.spectrum
        weight = temper(self._code(), self.lam)
        if not self.constrained:
            return weight
        check_feasible(spectrum)
        if np.isneginf(weight[0]) and effective_lambda(self.lam) == 0:
            # A linear programme: by concavity, the two extreme counts mix to an error of 1/2.
            fewest, most = spectrum.counts[[0, -1]]
            weight[:] = -np.inf
            weight[[0, -1]] = log([most - spectrum.m / 2, spectrum.m / 2 - fewest])
            return weight - spectrum.log_masses
        return weight + tilt(spectrum.counts, least_tilt(spectrum, weight))

    def weights_without_row(self, counts: Ints, lam: float) -> tuple[Floats, Floats]:
        """Return the weights and rates on m - 1 rows, under the constraint's present tilt."""
        if not self.constrained:
            return super().weights_without_row(counts, lam)
        weight, rate = replace(self, constrained=False).weights_without_row(counts, lam)
        # Finite stand-ins for the limits keep a weight on every count.
        untilted = temper(self._code(), max(self.lam, NEAR_ZERO))
        theta = max(least_tilt(self.spectrum, untilted), -1 / NEAR_ZERO)
        return weight + tilt(counts, theta), rate

    @cached_property
    def log_evidence(self) -> float:
        """The log of the prior mean of the likelihood, maximised for each hypothesis."""
        return log_maximum(self.spectrum.log_masses, self._code(), self.lam)

    def _code(self) -> Floats:
        return entropy_code(self.spectrum.counts, self.spectrum.m, self.support)
