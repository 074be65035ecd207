"""A user's prior on eta, as a function of theta = logit(eta) on one half of [0, 1].

Any continuous SciPy distribution will do. The integrals over theta need three things of it: its log
density, where its mass lies, and its tail. At a small lambda they reach values of theta whose eta
no float can hold. There the density is continued as the power law c eta^power, with the exponent
measured between two points near the end of the floats.
"""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayesnoise._base.checks import check_number
from bayesnoise._base.types import HIGHEST_RATE, Floats

# The quantiles at these levels become breakpoints, so that quadrature cannot miss a narrow prior.
_TAIL_LEVELS = np.array([1e-12, 1e-6, 1e-3])
_SIXTEENTHS = np.linspace(0, 1, 17)[1:-1]
_LEVELS = np.concatenate([_TAIL_LEVELS, _SIXTEENTHS, 1 - _TAIL_LEVELS])
# The tail is measured at these two distances from the end. Floats come far closer to 0 than to 1.
_PROBES_NEAR_ZERO = 2.0 ** -np.array([700.0, 800.0])
_PROBES_NEAR_ONE = 2.0 ** -np.array([34.0, 44.0])


def check_noise(noise: Any, support: str) -> Any:
    """Return None, a known rate as a float, or a continuous distribution."""
    if noise is None:
        return None
    if isinstance(noise, Real | np.ndarray):
        rate = check_number("noise", noise, 0, 1)
        if rate > 0.5 and support == "half":
            raise ValueError(f"noise is {rate:g}, above 1/2. Pass support='full' to allow that.")
        return rate
    if _is_discrete(noise):
        raise TypeError("noise is a discrete distribution. Give a density on eta, or one rate.")
    try:
        with np.errstate(all="ignore"):  # SciPy's folded variables warn at their ends.
            mass = noise.cdf(HIGHEST_RATE[support]) - noise.cdf(0.0)
            noise.logpdf(0.25)
    except (AttributeError, TypeError) as error:
        raise TypeError(
            "noise must be a rate or a frozen scipy.stats distribution, such as beta(2, 8); "
            f"got {noise!r}."
        ) from error
    if np.ndim(mass) or np.isnan(mass):
        raise ValueError("noise must be one distribution, with valid scalar parameters.")
    if mass <= 0:
        interval = "[0, 1/2]" if support == "half" else "[0, 1]"
        raise ValueError(f"noise puts no mass on {interval}, the support of eta.")
    return noise


def _is_discrete(distribution: Any) -> bool:
    if not hasattr(distribution, "pmf"):
        return False
    if not hasattr(distribution, "pdf"):
        return True
    # SciPy's random variables all have both methods, and a discrete one has an infinite density.
    return bool(np.isinf(distribution.pdf(distribution.median())))


class HalfDensity:
    """The density p(eta) for theta <= 0, or p(1 - eta) if `mirrored`.

    Attributes
    ----------
    low, high : float
        The range of theta in which the density is positive.
    mass : float
        The distribution's mass on this half.
    quantiles : ndarray
        Values of theta that divide that mass.
    power : float
        The density behaves as eta ** power near 0; inf if it vanishes there.
    """

    def __init__(self, distribution: Any, *, mirrored: bool) -> None:
        self._distribution = distribution
        self._mirrored = mirrored

        half = (0.5, 1.0) if mirrored else (0.0, 0.5)
        ends = np.clip(np.array(distribution.support(), dtype=float), *half)
        self.low, self.high = np.sort(self._theta(ends)).tolist()
        # Rounding must not carry an eta past an end, where the density jumps to 0.
        self._just_inside = np.nextafter(ends, ends[::-1])

        # Frozen distributions say ppf, and SciPy's newer random variables say icdf.
        inverse = getattr(distribution, "ppf", None) or distribution.icdf
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # The quantiles only place the panels, so SciPy need not find them precisely.
            warnings.filterwarnings("ignore", "Error in function boost", RuntimeWarning)
            below, above = distribution.cdf(ends)
            self.mass = float(above - below)
            etas = np.clip(inverse(below + _LEVELS * self.mass), *ends)
            quantiles = self._theta(etas)
        self.quantiles = quantiles[np.isfinite(quantiles)]

        probes = logit(_PROBES_NEAR_ONE if mirrored else _PROBES_NEAR_ZERO)
        self._tail_start = probes[0]
        near, far = self._direct(probes)
        if self.low == -np.inf and np.isfinite(near) and np.isfinite(far):
            self.power = float((near - far) / (probes[0] - probes[1]))
        else:
            self.power = np.inf

    def __call__(self, theta: Floats) -> Floats:
        """Return log p(eta), a density in eta, at points between `low` and `high`."""
        if self.power == np.inf:
            return self._direct(theta)
        before_tail = np.maximum(theta, self._tail_start)
        into_tail = np.minimum(theta - self._tail_start, 0)
        return self._direct(before_tail) + self.power * into_tail

    def _direct(self, theta: Floats) -> Floats:
        """Ask the distribution itself. A value of NaN or +inf counts as no density."""
        eta = expit(-theta if self._mirrored else theta)
        eta = np.clip(eta, *self._just_inside)
        with np.errstate(all="ignore"):
            values = np.asarray(self._distribution.logpdf(eta), dtype=float)
        return np.where(values < np.inf, values, -np.inf)

    def _theta(self, eta: Floats) -> Floats:
        return -logit(eta) if self._mirrored else logit(eta)
