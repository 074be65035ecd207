"""The prior on eta, and the posterior of eta given an error count.

The prior is P_lambda(eta) = ((1 - eta)^lambda + eta^lambda)^(-m / lambda) of Theorem 4.3, times a
fixed density if there is one, cut to the support. Or else eta is known.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from scipy.special import betainc, betaln, expit, logit, softmax, xlog1py, xlogy

from bayesnoise._base.numerics import LN2, log, log_sum, softplus
from bayesnoise._base.types import Floats, Ints, Support
from bayesnoise._core.noise.density import HalfDensity
from bayesnoise._core.noise.side import Side, log_jacobian

# The regularised Beta function underflows a little past this many rows.
_CLOSED_FORM_ROWS = 1000
# Tail exponents are measured numerically, and agree only this closely when they are equal.
POWER_TOLERANCE = 1e-6


def effective_lambda(lam: float) -> float:
    """Replace a lambda that floats cannot tell from a limit by that limit."""
    return 0.0 if lam < 1e-12 else np.inf if lam > 1e100 else lam


@dataclass(frozen=True)
class NoisePrior:
    """The prior on eta for `m` rows. `noise` has passed `check_noise`.

    Methods take distinct error counts in increasing order, except `draw_theta`.
    """

    m: int
    lam: float = 1.0
    noise: Any = None
    support: Support = "half"

    @property
    def known(self) -> float | None:
        """The rate, if it is known."""
        return self.noise if isinstance(self.noise, float) else None

    @cached_property
    def sides(self) -> tuple[Side, ...]:
        """The halves of [0, 1] on which an unknown eta has mass."""
        lam, sides = effective_lambda(self.lam), []
        for mirrored in (False, True) if self.support == "full" else (False,):
            density = None if self.noise is None else HalfDensity(self.noise, mirrored=mirrored)
            if density is None or density.mass > 0:
                sides.append(Side(self.m, lam, density, mirrored))
        return tuple(sides)

    def log_density(self, theta: Floats) -> Floats:
        """Return the unnormalised log prior density of theta = logit(eta), for an unknown eta."""
        theta = np.asarray(theta, dtype=float)
        values = np.full(theta.shape, -np.inf)
        for side in self.sides:
            inside = (side.span[0] <= side.sign * theta) & (side.sign * theta <= side.span[1])
            own = side.sign * theta[inside]
            tempering = self.m * softplus(own) - side.penalty(own)
            values[inside] = tempering + side.log_fixed(own) + log_jacobian(own)
        return values

    def log_density_of_eta(self, theta: Floats) -> Floats:
        """Return the normalised log prior density of eta itself, at eta = sigmoid(theta)."""
        return self.log_density(theta) - log_jacobian(theta) - self.log_normaliser

    @cached_property
    def log_normaliser(self) -> float:
        """The log of the prior's integral, on the scale of `log_integral`."""
        if self.known is not None:
            return 0.0
        if self.lam == 1:
            return float(np.log(sum(s.density.mass if s.density else 0.5 for s in self.sides)))
        zero, parts = np.zeros(1), []
        for side in self.sides:
            parts.append(side.baseline(zero) + side.residual(zero, lambda t: self.m * softplus(t)))
        return log_sum(np.concatenate(parts))

    def log_integral(self, counts: Ints) -> Floats:
        """Return log I(k), the integral of P(S | eta, h) against the unnormalised prior.

        At lambda = 0 the values are right only relative to each other.
        """
        if self.known is not None:
            return xlogy(counts, self.known) + xlog1py(self.m - counts, -self.known)
        parts = self._log_parts(counts)
        return parts[0] if len(parts) == 1 else np.logaddexp(*parts)

    def log_evidence(self, counts: Ints, log_masses: Floats, log_integral: Floats) -> float:
        """Return log P(S), with the prior on eta normalised."""
        edges = None if self.known is not None else self._collapse(np.unique([0, self.m]))
        if edges is None:
            return min(log_sum(log_masses + log_integral) - self.log_normaliser, 0.0)
        # The prior itself has collapsed onto eta = 0 or 1, where only k = 0 or m is possible.
        at_edges = np.array([log_sum(log_masses[counts == k]) for k in (0, self.m)])
        return log_sum((edges + at_edges).ravel()) - log_sum(edges.ravel())

    def log_mean(self, counts: Ints, of: Literal["eta", "rate"]) -> Floats:
        """Return the log of the posterior mean, given k, of eta or of sigmoid(lambda theta)."""
        if self.known is not None:
            return np.full(len(counts), log(self.known))
        if (collapsed := self._collapse(counts)) is not None:
            # Here eta is 0 or 1, and the rate settles where the integrand peaks.
            peaks = [np.minimum((s.own(counts) + 1 + s.power) / self.m, 0.5) for s in self.sides]
            own = peaks if of == "rate" else np.zeros_like(peaks)
            means = [1 - p if s.mirrored else p for s, p in zip(self.sides, own, strict=True)]
            return np.logaddexp.reduce(_shares(collapsed) + log(means))
        scale = 1.0 if of == "eta" else min(self.lam, 1e100)
        ratios = [side.log_mean_sigmoid(counts, scale) for side in self.sides]
        return np.minimum(np.logaddexp.reduce(self._log_shares(counts) + ratios), 0)

    def distribution_function(self, counts: Ints, weights: Floats) -> Any:
        """Return the function theta -> P(logit(eta) <= theta) when k has the given weights."""
        shares = weights * np.exp(self._log_shares(counts))
        totals = [self._log_below(side, counts, 0.0) for side in self.sides]

        def below(theta: float) -> float:
            mass = 0.0
            for side, share, total in zip(self.sides, shares, totals, strict=True):
                part = np.exp(self._log_below(side, counts, side.sign * theta) - total)
                mass += share @ (1 - part if side.mirrored else part)
            return float(mass)

        return below

    def draw_theta(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Draw logit(eta) exactly from its posterior given each error count, in any order."""
        if self.known is not None:
            return np.full(len(counts), logit(self.known))
        if self._is_uniform and self.support == "half" and 2 * counts.max() <= self.m:
            return self._draw_from_beta(counts, rng)
        distinct, which = np.unique(counts, return_inverse=True)
        second = rng.random(len(counts)) >= np.exp(self._log_shares(distinct)[0])[which]
        collapsed, theta = self._collapse(distinct) is not None, np.empty(len(counts))
        for side, chosen in zip(self.sides, (~second, second), strict=False):
            if collapsed:
                theta[chosen] = -np.inf * side.sign
            elif chosen.any():
                theta[chosen] = side.sign * side.panels(side.own(distinct)).draw(which[chosen], rng)
        return theta

    @property
    def _is_uniform(self) -> bool:
        return self.lam == 1 and self.noise is None

    def _draw_from_beta(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Draw until eta is at most 1/2, which takes two tries at most on average."""
        eta, pending = np.empty(len(counts)), np.arange(len(counts))
        while len(pending):
            eta[pending] = rng.beta(counts[pending] + 1, self.m - counts[pending] + 1)
            pending = pending[eta[pending] > 0.5]
        return logit(eta)

    def _log_parts(self, counts: Ints) -> Floats:
        """Return log I(k) on each side."""
        if (collapsed := self._collapse(counts)) is not None:
            return collapsed
        return np.array([self._log_below(side, counts, 0.0) for side in self.sides])

    def _log_below(self, side: Side, counts: Ints, upper: float) -> Floats:
        """Return the log of the part of I(k) in which the side's theta is at most `upper`."""
        k = side.own(counts)
        if self._is_uniform and self.m <= _CLOSED_FORM_ROWS:
            a, b = k + 1, self.m - k + 1
            return betaln(a, b) + log(betainc(a, b, expit(min(upper, 0.0))))
        return side.baseline(k) + side.residual(k, upper=upper)

    def _log_shares(self, counts: Ints) -> Floats:
        if len(self.sides) == 1:
            return np.zeros((1, len(counts)))
        return _shares(self._log_parts(counts))

    def _collapse(self, counts: Ints) -> Floats | None:
        """Return the limit of `_log_parts` if lambda = 0 drives eta to 0 or 1, and else None.

        As lambda falls, the integrand's tail tends to exp((k + 1 + power - m/2) theta). If any of
        these fails to decay, the steepest outweighs all others.
        """
        if self.sides[0].lam > 0:
            return None
        decay = np.array([side.own(counts) + 1 + side.power - self.m / 2 for side in self.sides])
        if decay.min() > POWER_TOLERANCE:
            return None
        far = np.array([-40 * LN2])
        scale = [s.log_fixed(far) - np.nan_to_num(s.power, posinf=0) * far for s in self.sides]
        return np.where(decay <= decay.min() + POWER_TOLERANCE, scale, -np.inf)


def _shares(log_parts: Floats) -> Floats:
    total = np.logaddexp.reduce(log_parts)
    return log_parts - np.nan_to_num(total, neginf=0)


class PriorSampler:
    """Integrates a prior on an unknown eta once, and then draws theta = logit(eta) exactly."""

    def __init__(self, prior: NoisePrior) -> None:
        # The prior is the posterior given no errors, with the likelihood divided out again.
        zero, self._sides = np.zeros(1), prior.sides
        self._panels = [side.panels(zero, lambda t: prior.m * softplus(t)) for side in prior.sides]
        self._shares = softmax([panels.log_total[0] for panels in self._panels])

    def __call__(self, n: int, rng: np.random.Generator) -> Floats:
        """Return `n` independent draws."""
        theta, second = np.empty(n), rng.random(n) >= self._shares[0]
        for side, panels, chosen in zip(self._sides, self._panels, (~second, second), strict=False):
            if chosen.any():
                theta[chosen] = side.sign * panels.draw(np.zeros(chosen.sum(), np.intp), rng)
        return theta
