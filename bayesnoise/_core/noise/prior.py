"""The prior on the flip rate eta, and the posterior of eta given an error count.

A hypothesis with k errors on m rows has the likelihood eta^k (1 - eta)^(m - k) of equation (12).
Theorem 4.3 gives eta the prior

    P_lambda(eta) = ((1 - eta)^lambda + eta^lambda)^(-m / lambda),

which is uniform at lambda = 1. It may be multiplied by a fixed density p(eta), and is cut to the
support. Full Bayes (equation 15) then weighs the hypothesis by

    I(k) = integral of eta^k (1 - eta)^(m - k) P_lambda(eta) p(eta) d eta,

and the integrand over I(k) is the posterior of eta given k. This module gives I(k), and that
posterior's means, distribution function and draws, in one of four ways:

- If eta is known, there is nothing to integrate.
- If the prior is uniform and m is small, I(k) is an incomplete Beta function.
- At lambda = 0 the prior may drive eta to 0 or 1, and only the limit is left (`_collapse`).
- Otherwise each half of [0, 1] is a `Side`, which integrates over theta = logit(eta).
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
# Outside this range, floats cannot tell a lambda from its limit of 0 or infinity.
_LEAST_LAMBDA = 1e-12
_LARGEST_LAMBDA = 1e100
# The theta of eta = 2^-40, where a fixed density already follows the power law of its tail.
_THETA_IN_THE_TAIL = -40 * LN2


def effective_lambda(lam: float) -> float:
    """Replace a lambda that floats cannot tell from a limit by that limit."""
    if lam < _LEAST_LAMBDA:
        return 0.0
    if lam > _LARGEST_LAMBDA:
        return np.inf
    return lam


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
        lam = effective_lambda(self.lam)
        halves = (False, True) if self.support == "full" else (False,)
        sides = []
        for mirrored in halves:
            density = None if self.noise is None else HalfDensity(self.noise, mirrored=mirrored)
            if density is None or density.mass > 0:
                sides.append(Side(self.m, lam, density, mirrored))
        return tuple(sides)

    def log_density(self, theta: Floats) -> Floats:
        """Return the unnormalised log prior density of theta = logit(eta), for an unknown eta."""
        theta = np.asarray(theta, dtype=float)
        values = np.full(theta.shape, -np.inf)
        for side in self.sides:
            low, high = side.span
            own = side.sign * theta
            inside = (low <= own) & (own <= high)
            own = own[inside]
            log_p_lambda = self.m * softplus(own) - side.penalty(own)
            values[inside] = log_p_lambda + side.log_fixed(own) + log_jacobian(own)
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
            masses = [side.density.mass if side.density else 0.5 for side in self.sides]
            return float(np.log(sum(masses)))
        no_errors = np.zeros(1)
        parts = [
            side.baseline(no_errors) + side.residual(no_errors, self._undo_likelihood)
            for side in self.sides
        ]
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
        """Return log P(S), the log of the sum of w(k) I(k) with the prior on eta normalised."""
        extremes = np.unique([0, self.m])
        log_ends = None if self.known is not None else self._collapse(extremes)
        if log_ends is None:
            return min(log_sum(log_masses + log_integral) - self.log_normaliser, 0.0)
        # The prior itself has collapsed onto eta = 0 or 1, where only k = 0 or m is possible.
        log_w = np.array([log_sum(log_masses[counts == k]) for k in extremes])
        return log_sum((log_ends + log_w).ravel()) - log_sum(log_ends.ravel())

    def log_mean(self, counts: Ints, of: Literal["eta", "rate"]) -> Floats:
        """Return the log of the posterior mean, given k, of eta or of sigmoid(lambda theta)."""
        if self.known is not None:
            return np.full(len(counts), log(self.known))
        collapsed = self._collapse(counts)
        if collapsed is not None:
            means = [self._collapsed_mean(side, counts, of) for side in self.sides]
            return np.logaddexp.reduce(_log_normalised(collapsed) + log(means))
        scale = 1.0 if of == "eta" else min(self.lam, _LARGEST_LAMBDA)
        log_means = [side.log_mean_sigmoid(counts, scale) for side in self.sides]
        log_mean = np.logaddexp.reduce(self._log_shares(counts) + log_means)
        return np.minimum(log_mean, 0)

    def distribution_function(self, counts: Ints, weights: Floats) -> Any:
        """Return the function theta -> P(logit(eta) <= theta) when k has the given weights."""
        shares = weights * np.exp(self._log_shares(counts))
        log_totals = [self._log_below(side, counts, 0.0) for side in self.sides]

        def below(theta: float) -> float:
            mass = 0.0
            for side, share, log_total in zip(self.sides, shares, log_totals, strict=True):
                part = np.exp(self._log_below(side, counts, side.sign * theta) - log_total)
                if side.mirrored:
                    part = 1 - part
                mass += share @ part
            return float(mass)

        return below

    def draw_theta(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Draw logit(eta) exactly from its posterior given each error count, in any order."""
        if self.known is not None:
            return np.full(len(counts), logit(self.known))
        if self._is_uniform and self.support == "half" and 2 * counts.max() <= self.m:
            return self._draw_from_beta(counts, rng)

        # Draw the side first, and then theta within it.
        distinct, which = np.unique(counts, return_inverse=True)
        chance_of_first = np.exp(self._log_shares(distinct)[0])[which]
        on_second = rng.random(len(counts)) >= chance_of_first
        collapsed = self._collapse(distinct) is not None
        theta = np.empty(len(counts))
        for side, chosen in zip(self.sides, (~on_second, on_second), strict=False):
            if collapsed:
                theta[chosen] = -np.inf * side.sign
            elif chosen.any():
                panels = side.panels(side.own(distinct))
                theta[chosen] = side.sign * panels.draw(which[chosen], rng)
        return theta

    @property
    def _is_uniform(self) -> bool:
        return self.lam == 1 and self.noise is None

    def _undo_likelihood(self, theta: Floats) -> Floats:
        """Return log (1 - eta)^-m, which turns the integrand of I(0) into the prior alone."""
        return self.m * softplus(theta)

    def _draw_from_beta(self, counts: Ints, rng: np.random.Generator) -> Floats:
        """Draw until eta is at most 1/2, which takes two tries at most on average."""
        eta = np.empty(len(counts))
        pending = np.arange(len(counts))
        while len(pending):
            k = counts[pending]
            eta[pending] = rng.beta(k + 1, self.m - k + 1)
            pending = pending[eta[pending] > 0.5]
        return logit(eta)

    def _log_parts(self, counts: Ints) -> Floats:
        """Return each side's part of log I(k), as sides by counts."""
        collapsed = self._collapse(counts)
        if collapsed is not None:
            return collapsed
        return np.array([self._log_below(side, counts, 0.0) for side in self.sides])

    def _log_below(self, side: Side, counts: Ints, upper: float) -> Floats:
        """Return the log of the part of I(k) in which the side's theta is at most `upper`."""
        k = side.own(counts)
        if self._is_uniform and self.m <= _CLOSED_FORM_ROWS:
            a = k + 1
            b = self.m - k + 1
            highest_eta = expit(min(upper, 0.0))
            return betaln(a, b) + log(betainc(a, b, highest_eta))
        return side.baseline(k) + side.residual(k, upper=upper)

    def _log_shares(self, counts: Ints) -> Floats:
        """Return the log posterior probability of each side given k, as sides by counts."""
        if len(self.sides) == 1:
            return np.zeros((1, len(counts)))
        return _log_normalised(self._log_parts(counts))

    def _collapse(self, counts: Ints) -> Floats | None:
        """Return the limit of `_log_parts` if lambda = 0 drives eta to 0 or 1, and else None.

        Near eta = 0 the fixed density is c eta^power. As lambda falls, the integrand's tail tends
        to c exp((k + 1 + power - m/2) theta). If any of these fails to decay as theta goes to
        -inf, the steepest outweighs all others, and equally steep ones weigh as their c.
        """
        if self.sides[0].lam > 0:
            return None
        decay = np.array([side.own(counts) + 1 + side.power - self.m / 2 for side in self.sides])
        if decay.min() > POWER_TOLERANCE:
            return None
        far = np.array([_THETA_IN_THE_TAIL])
        log_c = [
            side.log_fixed(far) - np.nan_to_num(side.power, posinf=0) * far for side in self.sides
        ]
        steepest = decay <= decay.min() + POWER_TOLERANCE
        return np.where(steepest, log_c, -np.inf)

    def _collapsed_mean(self, side: Side, counts: Ints, of: Literal["eta", "rate"]) -> Floats:
        """Return one side's mean where eta has collapsed to its end."""
        if of == "eta":
            own = np.zeros(len(counts))
        else:
            # The rate sigmoid(lambda theta) settles where the integrand peaks.
            own = np.minimum((side.own(counts) + 1 + side.power) / self.m, 0.5)
        return 1 - own if side.mirrored else own


def _log_normalised(log_parts: Floats) -> Floats:
    """Normalise over the sides. A count that is impossible on both keeps its -inf."""
    log_total = np.logaddexp.reduce(log_parts)
    return log_parts - np.nan_to_num(log_total, neginf=0)


class PriorSampler:
    """Integrates a prior on an unknown eta once, and then draws theta = logit(eta) exactly."""

    def __init__(self, prior: NoisePrior) -> None:
        # The prior is the posterior given no errors, with the likelihood divided out again.
        no_errors = np.zeros(1)
        self._sides = prior.sides
        self._panels = [side.panels(no_errors, prior._undo_likelihood) for side in prior.sides]
        self._shares = softmax([panels.log_total[0] for panels in self._panels])

    def __call__(self, n: int, rng: np.random.Generator) -> Floats:
        """Return `n` independent draws."""
        on_second = rng.random(n) >= self._shares[0]
        choices = (~on_second, on_second)
        theta = np.empty(n)
        for side, panels, chosen in zip(self._sides, self._panels, choices, strict=False):
            if chosen.any():
                the_one_integral = np.zeros(chosen.sum(), np.intp)
                theta[chosen] = side.sign * panels.draw(the_one_integral, rng)
        return theta
