"""The noise prior on theta <= 0, where eta <= 1/2.

With theta = logit(eta) and sp the softplus, one identity carries every rule:

    P(S | eta, h) P_lambda(eta) = exp(k theta - (m / lambda) sp(lambda theta))

It is unchanged when theta becomes -theta and k becomes m - k. So the half above 1/2 is a second,
mirrored side, and everything is written for theta <= 0 alone.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit, logit

from bayesnoise._base.numerics import softplus
from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.noise.density import HalfDensity
from bayesnoise._core.noise.interpolation import interpolate
from bayesnoise._core.noise.quadrature import Panels, integrate

LogFactor = Callable[[Floats], Floats]

_BATCH = 256


@dataclass(frozen=True)
class Side:
    """P_lambda, times a fixed density if there is one, on one half of the support."""

    m: int
    lam: float
    density: HalfDensity | None = None
    mirrored: bool = False

    @property
    def sign(self) -> float:
        """The factor that turns this side's theta into logit(eta)."""
        return -1.0 if self.mirrored else 1.0

    @property
    def span(self) -> tuple[float, float]:
        """The range of theta."""
        return (-np.inf, 0.0) if self.density is None else (self.density.low, self.density.high)

    @property
    def power(self) -> float:
        """The exponent of the fixed density as eta tends to 0."""
        return 0.0 if self.density is None else self.density.power

    def own(self, counts: Ints | Floats) -> Floats:
        """Return error counts as this side sees them."""
        return np.asarray(self.m - counts if self.mirrored else counts, dtype=float)

    def penalty(self, theta: Floats) -> Floats:
        """Return (m / lambda) sp(lambda theta); at lambda = 0, without its infinite constant."""
        if self.lam in (0, np.inf):
            return theta * (self.m / 2 if self.lam == 0 else 0.0)
        return self.m / self.lam * softplus(self.lam * theta)

    def rate(self, theta: Floats) -> Floats:
        """Return sigmoid(lambda theta), which is the penalty's slope over m."""
        return np.zeros_like(theta) if self.lam == np.inf else expit(self.lam * theta)

    def log_fixed(self, theta: Floats) -> Floats:
        """Return the log of the fixed density in eta."""
        return np.zeros_like(theta) if self.density is None else self.density(theta)

    def baseline(self, k: Floats) -> Floats:
        """Return the large, closed-form part of log I(k), which `residual` leaves out."""
        if self.lam in (0, np.inf):
            return np.zeros_like(k)
        centre = self._centre(k)
        return (k * np.log(centre) + (self.m - k) * np.log1p(-centre)) / self.lam

    def residual(self, k: Floats, factor: LogFactor | None = None, upper: float = 0.0) -> Floats:
        """Return log I(k) - baseline(k) for monotone `k`.

        I(k) is the integral over eta of the identity above, times exp(factor(theta)), up to
        theta = `upper`.
        """
        if min(upper, self.span[1]) <= self.span[0]:
            return np.full(len(k), -np.inf)

        def direct(points: Floats) -> Floats:
            batches = np.array_split(points, len(points) // _BATCH + 1)
            return np.concatenate([self.panels(b, factor, upper).log_total for b in batches])

        order = slice(None, None, -1 if self.mirrored else 1)
        return interpolate(direct, k[order], self.m)[order]

    def log_mean_sigmoid(self, counts: Ints, scale: float) -> Floats:
        """Return the log of the posterior mean of sigmoid(scale logit(eta)), given each count."""
        k, slope = self.own(counts), self.sign * scale
        return self.residual(k, lambda theta: log_expit(slope * theta)) - self.residual(k)

    def panels(self, k: Floats, factor: LogFactor | None = None, upper: float = 0.0) -> Panels:
        """Integrate for each count, centred near the peak so that nothing large cancels."""
        centre = self._centre(k)
        tempered = 0 < self.lam < np.inf
        peak = logit(centre) / self.lam if tempered else np.zeros_like(k)

        def integrand(which: Ints, theta: Floats) -> Floats:
            if tempered:
                offset = theta - peak[which]
                bend = np.log1p(centre[which] * np.expm1(self.lam * offset))
                value = k[which] * offset - self.m / self.lam * bend
            else:
                value = k[which] * theta - self.penalty(theta)
            value += log_jacobian(theta)
            if self.density is not None:
                value += self.density(theta)
            return value if factor is None else value + factor(theta)

        return integrate(integrand, self._breakpoints(k, peak, upper))

    def _centre(self, k: Floats) -> Floats:
        return np.minimum((k + 1) / (self.m + 2), 0.5)

    def _breakpoints(self, k: Floats, peak: Floats, upper: float) -> Floats:
        centre = self._centre(k)
        curvature = self.lam * self.m * centre * (1 - centre) if self.lam else 1.0
        steepness = np.minimum(np.sqrt(curvature) + np.maximum(k - self.m / 2, 0), self.m + 1)
        reach = 1e6 + (100 / self.lam if self.lam else 0)
        rungs = 3 * 3.0 ** np.arange(np.log(reach * steepness.max(initial=1)) / np.log(3))
        ladder = np.concatenate([-rungs[::-1], [0], rungs])
        points = peak[:, None] + ladder / steepness[:, None]
        low, high = self.span[0], min(upper, self.span[1])
        shared = [high - 1e6, high, *(() if self.density is None else self.density.quantiles)]
        points = np.hstack([points, np.broadcast_to(shared, (len(k), len(shared)))])
        return np.sort(np.clip(points, low, high), axis=1)


def log_jacobian(theta: Floats) -> Floats:
    """Return log(d eta / d theta) = log(eta (1 - eta))."""
    distance = -np.abs(theta)
    return distance - 2 * np.log1p(np.exp(distance))
