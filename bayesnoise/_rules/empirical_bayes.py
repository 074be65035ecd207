"""Empirical Bayes (equation 3, Theorems 4.1 to 4.3): eta is estimated, then taken as known.

With theta = logit(eta), the posterior of a hypothesis with k errors is that of equation (11):

    Q(h) is proportional to prior(h) exp(k theta)

The estimate of eta maximises P(S | eta) P(eta), where h is summed out. `objective` finds the global
maximum on each half of the support, and this module takes the better half. Without a noise density,
that Q also minimises J(Q) = m H(L_S(Q)) + lambda KL(Q || prior) of equation (4).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayesnoise._base.numerics import entropy
from bayesnoise._base.types import Floats, Ints
from bayesnoise._core.noise.prior import POWER_TOLERANCE, NoisePrior, effective_lambda
from bayesnoise._rules.fit import DEAR_REFIT_LIMIT
from bayesnoise._rules.full_bayes import FullBayes
from bayesnoise._rules.gibbs import Gibbs
from bayesnoise._rules.objective import Objective, Point, tolerance
from bayesnoise._rules.tilted import Tilted, check_feasible, least_tilt

# Fixed points whose logits agree to this share were found twice.
_SAME_POINT = 1e-6


@dataclass(frozen=True)
class FixedPoint:
    """A self-consistent temperature of equation (11).

    `Posterior.fixed_points` lists them.

    Attributes
    ----------
    eta, logit_eta : float
        The temperature, and its logit, which stays finite where eta underflows.
    train_error : float
        L_S(Q) of the posterior at this eta.
    log_objective : float
        log(P(S | eta) P_lambda(eta)) in nats, with P_lambda as in Theorem 4.3.
    is_maximum : bool
        Whether it is a local maximum of that objective.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> post = bn.empirical_bayes(bn.tally_errors([1, 4], m=9, prior=[0.05, 0.95]))
    >>> [round(point.eta, 2) for point in post.fixed_points if point.is_maximum]
    [0.13, 0.39]
    """

    eta: float
    logit_eta: float
    train_error: float
    log_objective: float
    is_maximum: bool


@dataclass(frozen=True, eq=False)
class EmpiricalBayes(Tilted):
    """The posterior of h at the eta that maximises P(S | eta) P(eta)."""

    name = "empirical_bayes"

    noise: Any = None
    constrained: bool = False

    @cached_property
    def prior(self) -> NoisePrior:
        """The prior on eta."""
        return NoisePrior(self.spectrum.m, self.lam, self.noise, self.support)

    @property
    def separable(self) -> bool:
        """Whether eta is known, so that nothing is estimated."""
        return self.prior.known is not None

    @property
    def refit_limit(self) -> int:
        """The most rows to refit for by default. A noise density is dear to search under."""
        return super().refit_limit if self.noise is None else DEAR_REFIT_LIMIT

    @cached_property
    def logit_eta(self) -> float:
        """The global maximiser."""
        if self.prior.known is not None:
            # This refuses a rate of 0 or 1 that the labels contradict.
            FullBayes(self.spectrum, self.lam, self.support, self.noise).log_weight()
            return float(logit(self.prior.known))
        if self.constrained:
            return self._constrained_theta()
        objective, best = self._optimum
        return _signed_theta(objective, best)

    def rate(self, counts: Ints) -> Floats:
        """Return the known rate, or sigmoid(lambda theta) with its limits."""
        if self.prior.known is not None:
            return np.full(len(counts), self.prior.known)
        if self.noise is None:
            return super().rate(counts)
        objective, best = self._optimum
        side = objective.side
        if best.theta == -np.inf:
            # Only the fewest errors are left, and the density's power acts as further errors.
            rate = (objective.counts[0] + side.power) / side.m
        elif side.lam == np.inf:
            # The penalty is level here, so the slope at theta = 0 is the error rate itself.
            rate = min(best.slope, 0.5) if best.theta == 0 else 0.0
        else:
            rate = expit(side.lam * best.theta)
        if side.mirrored:
            rate = 1 - rate
        return np.full(len(counts), np.clip(rate, 0, 1))

    @cached_property
    def fixed_points(self) -> tuple[FixedPoint, ...]:
        """The global maximum, then the other stationary points from best to worst."""
        if self.prior.known is not None:
            return ()
        found = [self._describe(*self._optimum, True)]
        for objective in self._objectives():
            for point, is_maximum in objective.stationary_points():
                fixed = self._describe(objective, point, is_maximum)
                known = [each.logit_eta for each in found]
                if not np.isclose(fixed.logit_eta, known, rtol=_SAME_POINT, atol=0).any():
                    found.append(fixed)
        best, *others = found
        return (best, *sorted(others, key=lambda point: -point.log_objective))

    def _objectives(self) -> list[Objective]:
        return [Objective(self.spectrum, side) for side in self.prior.sides]

    @cached_property
    def _optimum(self) -> tuple[Objective, Point]:
        """The half of the support that holds the global maximum, and that maximum."""
        peaks = [(objective, objective.maximum()) for objective in self._objectives()]
        unbounded = [objective for objective, peak in peaks if peak.value == np.inf]
        if unbounded and effective_lambda(self.lam) > 0:
            raise ValueError(
                "Empirical Bayes has no maximum: the density of noise is unbounded at the very "
                "rate that a hypothesis attains. Use a bounded density, or full_bayes."
            )
        if len(unbounded) == 2:
            # At lambda = 0 the steeper tail wins, and then the one with more mass.
            steepest = min(objective.tail for objective in unbounded)
            tied = [each for each in unbounded if each.tail <= steepest + POWER_TOLERANCE]
            peaks = [(objective, objective.edge()) for objective in tied]
        top = max(peak.value for _, peak in peaks)
        return next(pair for pair in peaks if pair[1].value >= top - tolerance(top))

    def _describe(self, objective: Objective, point: Point, is_maximum: bool) -> FixedPoint:
        theta = _signed_theta(objective, point)
        errors = objective.side.own(np.exp(point.log_errors))
        error = float(errors) / self.spectrum.m
        return FixedPoint(float(expit(theta)), theta, error, point.value, bool(is_maximum))

    def _constrained_theta(self) -> float:
        """Take the better of the I-projection of the prior and the fixed points beyond it."""
        check_feasible(self.spectrum)
        projection = least_tilt(self.spectrum, 0.0)
        if projection == -np.inf:
            return projection
        interior = Objective(self.spectrum, self.prior.sides[0], projection).maximum().theta
        if projection == 0 or self.lam == np.inf:
            return interior
        return min(interior, projection, key=self._cost)

    def _cost(self, theta: float) -> float:
        """Return J of equation (4), in nats."""
        fit = Gibbs(self.spectrum, self.lam, beta=-theta * self.spectrum.m)
        return float(self.spectrum.m * entropy(fit.train_error) + self.lam * fit.kl)


def _signed_theta(objective: Objective, point: Point) -> float:
    """Return logit(eta) at a point of one half of the support. Adding 0 turns -0 into 0."""
    return objective.side.sign * point.theta + 0.0
