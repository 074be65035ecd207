"""The integral over eta on one half of [0, 1], written for theta = logit(eta) <= 0.

With sp the softplus, log(1 + exp(x)), one identity carries every rule. The likelihood of k errors
on m rows (equation 12) times the prior of Theorem 4.3 is

    P(S | eta, h) P_lambda(eta) = exp(k theta - (m / lambda) sp(lambda theta)).

It is unchanged when theta becomes -theta and k becomes m - k. So the half above 1/2 is a second,
mirrored side, and everything is written for theta <= 0 alone.

I(k) is the integral of that expression, times the fixed density p(eta) if there is one. Its two
terms grow as m and nearly cancel, so they are expanded about a point near their peak. Let c be the
*centre* (k + 1) / (m + 2), or 1/2 if that is less, and let d = theta - logit(c) / lambda. Then the
exponent is

    (k log c + (m - k) log(1 - c)) / lambda  +  k d - (m / lambda) log(1 + c (exp(lambda d) - 1)).

The first part is the *baseline*, which is large and in closed form. The log of the integral of the
rest is the *residual*, which is small and smooth in k. So it is found by quadrature at a few
counts, and interpolated to the others.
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

# The log of a further factor of the integrand, as a function of theta.
LogFactor = Callable[[Floats], Floats]

# So many integrals are done at once, which keeps their panels in the cache.
_BATCH = 256
# The breakpoints lie at 3, 9, 27, ... widths of the peak from it.
_LADDER_RATIO = 3.0
# They reach this far in theta, by which even a tail that decays at a rate of 1e-4 has vanished.
_REACH = 1e6
# A small lambda stretches the integrand by 1 / lambda, so they go on for this many such lengths.
_STRETCHED_REACH = 100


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
        if self.density is None:
            return -np.inf, 0.0
        return self.density.low, self.density.high

    @property
    def power(self) -> float:
        """The exponent of the fixed density as eta tends to 0."""
        return 0.0 if self.density is None else self.density.power

    def own(self, counts: Ints | Floats) -> Floats:
        """Return error counts as this side sees them."""
        return np.asarray(self.m - counts if self.mirrored else counts, dtype=float)

    def penalty(self, theta: Floats) -> Floats:
        """Return (m / lambda) sp(lambda theta); at lambda = 0, without its infinite constant."""
        if self.lam == 0:
            return theta * (self.m / 2)
        if self.lam == np.inf:
            return theta * 0.0
        return self.m / self.lam * softplus(self.lam * theta)

    def rate(self, theta: Floats) -> Floats:
        """Return sigmoid(lambda theta), which is the penalty's slope over m."""
        if self.lam == np.inf:
            return np.zeros_like(theta)
        return expit(self.lam * theta)

    def log_fixed(self, theta: Floats) -> Floats:
        """Return the log of the fixed density in eta."""
        return np.zeros_like(theta) if self.density is None else self.density(theta)

    def baseline(self, k: Floats) -> Floats:
        """Return the large, closed-form part of log I(k), which `residual` leaves out."""
        if not self._is_tempered:
            return np.zeros_like(k)
        centre = self._centre(k)
        log_likelihood = k * np.log(centre) + (self.m - k) * np.log1p(-centre)
        return log_likelihood / self.lam

    def residual(self, k: Floats, factor: LogFactor | None = None, upper: float = 0.0) -> Floats:
        """Return log I(k) - baseline(k) for monotone `k`.

        The integrand is multiplied by exp(factor(theta)), and the integral ends at theta = `upper`.
        """
        low, high = self.span
        if min(upper, high) <= low:
            return np.full(len(k), -np.inf)

        def by_quadrature(points: Floats) -> Floats:
            batches = np.array_split(points, len(points) // _BATCH + 1)
            totals = [self.panels(batch, factor, upper).log_total for batch in batches]
            return np.concatenate(totals)

        if self.mirrored:  # Its counts decrease, and interpolation takes them in increasing order.
            return interpolate(by_quadrature, k[::-1], self.m)[::-1]
        return interpolate(by_quadrature, k, self.m)

    def log_mean_sigmoid(self, counts: Ints, scale: float) -> Floats:
        """Return the log of the posterior mean of sigmoid(scale logit(eta)), given each count."""
        k = self.own(counts)
        slope = self.sign * scale
        weighted = self.residual(k, lambda theta: log_expit(slope * theta))
        return weighted - self.residual(k)

    def panels(self, k: Floats, factor: LogFactor | None = None, upper: float = 0.0) -> Panels:
        """Integrate for each count, with the baseline left out so that nothing large cancels."""
        centre = self._centre(k)
        peak = logit(centre) / self.lam if self._is_tempered else np.zeros_like(k)

        def log_integrand(which: Ints, theta: Floats) -> Floats:
            if self._is_tempered:
                offset = theta - peak[which]
                bend = np.log1p(centre[which] * np.expm1(self.lam * offset))
                value = k[which] * offset - self.m / self.lam * bend
            else:
                value = k[which] * theta - self.penalty(theta)
            value += log_jacobian(theta)
            if self.density is not None:
                value += self.density(theta)
            if factor is not None:
                value += factor(theta)
            return value

        return integrate(log_integrand, self._breakpoints(k, peak, upper))

    @property
    def _is_tempered(self) -> bool:
        """Whether lambda is short of its limits, at which the exponent is linear in theta."""
        return 0 < self.lam < np.inf

    def _centre(self, k: Floats) -> Floats:
        return np.minimum((k + 1) / (self.m + 2), 0.5)

    def _breakpoints(self, k: Floats, peak: Floats, upper: float) -> Floats:
        """Return a sorted row of thetas for each count: dense at its peak, and sparse far away."""
        centre = self._centre(k)
        if self.lam == 0:
            curvature: Floats | float = 1.0
            reach = _REACH
        else:
            curvature = self.lam * self.m * centre * (1 - centre)
            reach = _REACH + _STRETCHED_REACH / self.lam
        # Past k = m / 2 the peak is at the end theta = 0, and the slope there sets its width.
        slope_at_the_end = np.maximum(k - self.m / 2, 0)
        steepness = np.minimum(np.sqrt(curvature) + slope_at_the_end, self.m + 1)

        n_rungs = np.log(reach * steepness.max(initial=1)) / np.log(_LADDER_RATIO)
        rungs = _LADDER_RATIO * _LADDER_RATIO ** np.arange(n_rungs)
        ladder = np.concatenate([-rungs[::-1], [0], rungs])
        around_peak = peak[:, None] + ladder / steepness[:, None]

        low, high = self.span
        high = min(upper, high)
        shared = [high - _REACH, high]
        if self.density is not None:
            shared.extend(self.density.quantiles)
        points = np.hstack([around_peak, np.broadcast_to(shared, (len(k), len(shared)))])
        return np.sort(np.clip(points, low, high), axis=1)


def log_jacobian(theta: Floats) -> Floats:
    """Return log(d eta / d theta) = log(eta (1 - eta))."""
    distance = -np.abs(theta)
    return distance - 2 * np.log1p(np.exp(distance))
