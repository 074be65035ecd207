"""Posteriors of Gibbs form: Q(h) proportional to prior(h) exp(k theta), for a single theta.

Such a tilt also enforces the paper's side condition L_S(Q) <= 1/2, of equations (3) and (13).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, xlog1py, xlogy

from bayesnoise._base.numerics import log_normalise, log_sum, softplus
from bayesnoise._base.types import HIGHEST_RATE, Floats, Ints
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._rules.fit import NEAR_ZERO, Fit

# A training error that passes 1/2 by no more than this meets the side condition.
_ROUNDING = 1e-15


@dataclass(frozen=True, eq=False)
class Tilted(Fit):
    """The posterior of h given one value of eta, which a subclass chooses as `logit_eta`."""

    def log_weight(self) -> Floats:
        """Return k theta."""
        return tilt(self.spectrum.counts, self.logit_eta)

    def rate(self, counts: Ints) -> Floats:
        """Return L_S(Q), which equals sigmoid(lambda theta) wherever theta is self-consistent."""
        return np.full(len(counts), min(self.train_error, HIGHEST_RATE[self.support]))

    def draw_theta(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Return the one theta."""
        return np.full(len(counts), self.logit_eta)

    def weights_without_row(self, counts: Ints, lam: float) -> tuple[Floats, Floats]:
        """Return the weights and rates at the same theta."""
        # A finite stand-in lets a row's own fewest errors win where theta is infinite.
        theta = float(np.clip(self.logit_eta, -1 / NEAR_ZERO, 1 / NEAR_ZERO))
        likeliest = self.spectrum.counts[np.argmax(self.q)]
        return (counts - likeliest) * theta, self.rate(counts)

    @property
    def log_evidence(self) -> float:
        """The log of P(S | eta) at the chosen eta."""
        theta = self.logit_eta
        counts = self.spectrum.counts
        m = self.spectrum.m
        if np.isinf(theta):
            likelihood = xlogy(counts, expit(theta)) + xlog1py(m - counts, -expit(theta))
        else:
            likelihood = counts * theta - m * softplus(theta)
        return log_sum(self.spectrum.log_masses + likelihood)


def tilt(counts: Ints, theta: float) -> Floats:
    """Return k theta up to a constant, with its limits at infinite theta."""
    favoured = counts[0] if theta < 0 else counts[-1]
    if np.isinf(theta):
        return np.where(counts == favoured, 0.0, -np.inf)
    return (counts - favoured) * theta


def check_feasible(spectrum: Spectrum) -> None:
    """Refuse a spectrum on which no posterior meets the side condition."""
    if 2 * spectrum.counts[0] > spectrum.m:
        raise ValueError(
            "constrained=True is infeasible: it asks for a training error of at most 1/2, but "
            f"every hypothesis errs on at least {spectrum.counts[0]} of {spectrum.m} rows."
        )


def least_tilt(spectrum: Spectrum, log_weight: Floats | float) -> float:
    """Return the theta <= 0 nearest to 0 for which exp(log_weight + k theta) meets the condition.

    Tilting so is the I-projection of the weighted prior onto the condition.
    """
    counts = spectrum.counts
    start = log_normalise(spectrum.log_masses + log_weight)
    over_half = counts / spectrum.m - 0.5

    def excess(theta: float) -> float:
        """Return L_S(Q) - 1/2, which rises with theta."""
        q = np.exp(log_normalise(start + tilt(counts, theta)))
        return float(q @ over_half)

    if excess(0.0) <= _ROUNDING:
        return 0.0
    if over_half[0] == 0:  # Only the fewest errors meet the condition.
        return -np.inf
    from scipy.optimize import brentq

    # Step out until the root is bracketed, and then find it to the last digit.
    low = -1.0
    while excess(low) > 0:
        low *= 4
    return float(brentq(excess, low, 0.0, xtol=1e-300, rtol=1e-15, maxiter=2000))
