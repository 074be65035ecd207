"""A SciPy distribution on eta, as a function of theta = logit(eta) on one half of [0, 1]."""

import warnings
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayesnoise._base.checks import check_number
from bayesnoise._base.types import HIGHEST_RATE, Floats

_TAIL_LEVELS = np.array([1e-12, 1e-6, 1e-3])
_LEVELS = np.concatenate([_TAIL_LEVELS, np.linspace(0, 1, 17)[1:-1], 1 - _TAIL_LEVELS])


def check_noise(noise: Any, support: str) -> Any:
    """Return None, a known rate as a float, or a continuous distribution."""
    if noise is None:
        return None
    if isinstance(noise, Real | np.ndarray):
        rate = check_number("noise", noise, 0, 1)
        if rate > 0.5 and support == "half":
            raise ValueError(f"noise is {rate:g}, above 1/2. Pass support='full' to allow that.")
        return rate
    # SciPy's random variables all have both methods, and a discrete one has an infinite density.
    if hasattr(noise, "pmf") and (not hasattr(noise, "pdf") or np.isinf(noise.pdf(noise.median()))):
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
        self._distribution, self._mirrored = distribution, mirrored
        start, stop = (0.5, 1.0) if mirrored else (0.0, 0.5)
        ends = np.clip(np.array(distribution.support(), dtype=float), start, stop)
        self._inside = np.nextafter(ends, ends[::-1])
        self.low, self.high = np.sort(self._theta(ends)).tolist()
        inverse = getattr(distribution, "ppf", None) or distribution.icdf
        with np.errstate(all="ignore"), warnings.catch_warnings():
            # The quantiles only place the panels, so SciPy need not find them precisely.
            warnings.filterwarnings("ignore", "Error in function boost", RuntimeWarning)
            below, above = distribution.cdf(ends)
            self.mass = float(above - below)
            quantiles = self._theta(np.clip(inverse(below + _LEVELS * self.mass), *ends))
        self.quantiles = quantiles[np.isfinite(quantiles)]
        # Past this point eta cannot be held in a float, and the power law takes over.
        exponents = np.array([34.0, 44.0]) if mirrored else np.array([700.0, 800.0])
        anchors = logit(2.0**-exponents)
        near, far = self._direct(anchors)
        self._edge, self.power = anchors[0], np.inf
        if self.low == -np.inf and np.isfinite(near) and np.isfinite(far):
            self.power = float((near - far) / (anchors[0] - anchors[1]))

    def __call__(self, theta: Floats) -> Floats:
        """Return log p(eta), a density in eta, at points between `low` and `high`."""
        if self.power == np.inf:
            return self._direct(theta)
        beyond_edge = np.minimum(theta - self._edge, 0)
        return self._direct(np.maximum(theta, self._edge)) + self.power * beyond_edge

    def _direct(self, theta: Floats) -> Floats:
        eta = np.clip(expit(-theta if self._mirrored else theta), *self._inside)
        with np.errstate(all="ignore"):
            values = np.asarray(self._distribution.logpdf(eta), dtype=float)
        return np.where(values < np.inf, values, -np.inf)

    def _theta(self, eta: Floats) -> Floats:
        return -logit(eta) if self._mirrored else logit(eta)
