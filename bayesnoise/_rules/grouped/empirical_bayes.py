"""Empirical Bayes with a rate for each group: the rates are estimated, then taken as known.

With theta_g = logit(eta_g), Q(h) is proportional to prior(h) exp(sum of k_gh theta_g), at the theta
that maximises

    F(theta) = log sum over h of prior(h) exp(sum of k_gh theta_g) + sum of rest_g(theta_g)

where rest_g = -(m_g / lambda) sp(lambda theta_g) + log p(eta_g), as for one rate. F can have a
maximum near every hypothesis's own error rates, and the branch and bound that serves one rate does
not scale to many. So EM climbs from many starts, and the highest end is kept. Its state is the
expected errors in each group. The M step turns those into theta, and the E step theta into Q.

EM never descends, so the starts say what is guaranteed. They include the global maximum for one
rate shared by all groups, and the own rates of the best single hypothesis. The result is a fixed
point of equation (11) in every group that is at least as high as both. With one group it is the
global maximum. With more it may not be.

A hypothesis's *ceiling* is the most that it can add to exp(F): its term at its own best rates.
Hypotheses with high ceilings supply the starts. Those whose ceilings are negligible beside the
highest matter at no theta that could win, so the climb leaves them out.

The steps are lengthened by the squared extrapolation of Varadhan and Roland, "Simple and globally
convergent methods for accelerating the convergence of any EM algorithm".
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from bayesnoise._base.numerics import NEGLIGIBLE, log_normalise, log_sum, softplus
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._core.noise.prior import POWER_TOLERANCE, NoisePrior
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._rules.empirical_bayes import EmpiricalBayes
from bayesnoise._rules.fit import NEAR_ZERO
from bayesnoise._rules.grouped.best_rates import LOWEST_LOGIT, BestRates
from bayesnoise._rules.grouped.errors import GroupErrors
from bayesnoise._rules.grouped.fit import GroupedFit
from bayesnoise._rules.grouped.products import GroupedFullBayes
from bayesnoise._rules.objective import tolerance

# Hypotheses that supply starts: as many as keep one E step near this many multiplications.
_STEP_WORK = 2**23
_FEWEST_LEADERS = 4
_MOST_LEADERS = 64
# Most climbs end within 20 cycles. The cap is for an F that is level to rounding along a ridge.
_MAX_CYCLES = 500
# Climbs whose expected errors agree to this many decimals have met, and only one goes on.
_MEETING_DECIMALS = 4
# One extrapolation covers at most this share of the way to a rate of 0, which EM cannot leave.
_MOST_OF_THE_WAY = 0.99
# A climb ends when a cycle gains less than this share of the least difference that matters in F.
_LEAST_GAIN = 1e-3
# EM only approaches a rate of 0. Expected errors below each of these are tried at exactly 0.
_NEARLY_NONE = np.array([1e-3, 1e-6, 1e-9])


@dataclass(frozen=True, eq=False)
class KnownRate(GroupedFullBayes):
    """Empirical Bayes when `noise` is a number. Nothing is estimated, so it is full Bayes."""

    name = "empirical_bayes"


@dataclass(frozen=True, eq=False)
class GroupedEmpiricalBayes(GroupedFit):
    """The posterior of h at the best rates that EM finds. The rates must be unknown."""

    name = "empirical_bayes"

    @property
    def exact(self) -> bool:
        """Whether the maximum is known to be the global one."""
        return len(self.errors.sizes) == 1

    @property
    def has_maximum(self) -> bool:
        """False if the density is unbounded at a rate that a hypothesis attains in some group."""
        counts = self.errors.counts
        for side in self._best_rates.sides:
            fewest = self.errors.sizes - counts.max(axis=1) if side.mirrored else counts.min(axis=1)
            if fewest.min() + side.power < -POWER_TOLERANCE:
                return False
        return True

    @cached_property
    def theta(self) -> Floats:
        """The logit of each group's eta."""
        ceiling = self.errors.log_prior + self.errors.sum_over_groups(self._best_term)
        contenders = np.flatnonzero(ceiling >= ceiling.max() - NEGLIGIBLE)
        errors = self.errors.keep(contenders)
        climb = _Climb(errors, self._best_rates)
        starts = np.vstack([self._shared_starts(), _starts(errors, ceiling[contenders])])
        expected = climb.settle(climb.highest(starts))
        return self._best_rates(expected, errors.sizes)[0]

    def log_weight(self) -> Floats:
        """Return the sum over groups of k theta."""
        return self.errors.weigh(self.theta[None])[0]

    def draw_theta(self, group: int, counts: Ints, rng: np.random.Generator) -> Floats:
        """Return the group's one theta."""
        return np.full(len(counts), self._theta_with_limits[group])

    @cached_property
    def rates(self) -> Floats:
        """Each group's sigmoid(lambda theta)."""
        return expit(self._lam * self._theta_with_limits)

    @cached_property
    def log_evidence(self) -> float:
        """The log of P(S | eta) at the chosen rates."""
        log_partition = log_sum(self.errors.log_prior + self.log_weight())
        return min(log_partition - float(self.errors.sizes @ softplus(self.theta)), 0.0)

    @cached_property
    def _theta_with_limits(self) -> Floats:
        """Theta, with -inf and inf in place of the logits that stand for rates of 0 and 1."""
        # Dividing by lambda and multiplying again may have moved those logits by rounding.
        at_limit = np.abs(self._lam * self.theta) > -LOWEST_LOGIT - 1
        return np.where(at_limit, np.copysign(np.inf, self.theta), self.theta)

    @property
    def _lam(self) -> float:
        """Lambda, with finite stand-ins for its limits."""
        return float(np.clip(self.lam, NEAR_ZERO, 1 / NEAR_ZERO))

    @cached_property
    def _best_rates(self) -> BestRates:
        return BestRates(NoisePrior(1, self._lam, self.noise, self.support).sides)

    def _best_term(self, size: int, counts: Ints) -> Floats:
        return self._best_rates(counts.astype(float), size)[1]

    def _shared_starts(self) -> Floats:
        """Return the expected errors under the best rate for all groups, and under the prior."""
        errors = self.errors
        spectrum = Spectrum.from_errors(errors.totals, int(errors.sizes.sum()), errors.log_prior)
        shared = EmpiricalBayes(spectrum, self._lam, self.support, self.noise)
        slots = np.searchsorted(spectrum.counts, errors.totals)
        log_q = np.array([errors.log_prior + shared.log_density[slots], errors.log_prior])
        return errors.expected(np.exp(log_q))


def _starts(errors: GroupErrors, ceiling: Floats) -> Floats:
    """Return the expected errors at and near each leader's own rates, and under the profile."""
    affordable = _STEP_WORK // errors.counts.size
    count = np.clip(affordable, _FEWEST_LEADERS, _MOST_LEADERS)
    leaders = np.argsort(-ceiling, kind="stable")[:count]
    # Ends that tie go to the earliest start, and so to h before its negation.
    leaders = leaders[np.argsort(errors.totals[leaders], kind="stable")]
    own = errors.counts[:, leaders].T.astype(float)
    # Half an error more of each kind, since a climb that starts at a rate of 0 stays there.
    near = errors.sizes * (own + 0.5) / (errors.sizes + 1)
    profile = errors.expected(np.exp(log_normalise(ceiling))[None])
    return np.vstack([own, near, profile])


@dataclass(frozen=True)
class _Climb:
    """EM from several states at once. A state is a line of expected errors, one for each group."""

    errors: GroupErrors
    best_rates: BestRates

    def step(self, states: Floats) -> tuple[Floats, Floats]:
        """Return the next states, and F at the rates that are best for these."""
        theta, terms = self.best_rates(states, self.errors.sizes)
        rest = (terms - states * theta).sum(axis=1)
        log_weights = self.errors.weigh(theta) + self.errors.log_prior
        top = log_weights.max(axis=1, keepdims=True)
        weights = np.exp(log_weights - top)
        totals = weights.sum(axis=1, keepdims=True)
        log_partition = (top + np.log(totals))[:, 0]
        return self.errors.expected(weights / totals), log_partition + rest

    def highest(self, starts: Floats) -> Floats:
        """Climb from every start until F stops rising, and return the first of the best ends."""
        states = starts.copy()
        heights = np.full(len(states), -np.inf)
        climbing = np.arange(len(states))
        for _ in range(_MAX_CYCLES):
            climbing = climbing[_first_of_each(states[climbing])]
            states[climbing], heights[climbing], rising = self._cycle(states[climbing])
            climbing = climbing[rising]
            if not len(climbing):
                break
        return self._first_best(states, heights)

    def settle(self, state: Floats) -> Floats:
        """Move rates that have almost reached 0 or 1 onto it, unless that lowers F."""
        sizes = self.errors.sizes
        limits = _NEARLY_NONE[:, None]
        candidates = np.where(state < limits, 0.0, state)
        candidates = np.where(sizes - state < limits, sizes, candidates)
        candidates = np.vstack([candidates, state])
        _, heights = self.step(candidates)
        return self._first_best(candidates, heights)

    def _first_best(self, states: Floats, heights: Floats) -> Floats:
        """Return the first state whose F only rounding tells from the highest."""
        best = heights.argmax()
        theta, _ = self.best_rates(states[best], self.errors.sizes)
        # Near a rate of 1, F is a difference of sums that are far larger than itself.
        size = abs(heights[best]) + states[best] @ np.abs(theta)
        return states[np.argmax(heights >= heights[best] - tolerance(size))]

    def _cycle(self, states: Floats) -> tuple[Floats, Floats, Bools]:
        """Take two steps and a leap. Return the new states, their F, and whether F still rises."""
        once, start_height = self.step(states)
        twice, height = self.step(once)
        landed, leap_height = self.step(self._leap(states, once, twice))
        gained = leap_height >= height
        ends = np.where(gained[:, None], landed, twice)
        end_height = np.maximum(leap_height, height)
        rising = end_height - start_height > _LEAST_GAIN * tolerance(height.max())
        return ends, end_height, rising

    def _leap(self, start: Floats, once: Floats, twice: Floats) -> Floats:
        """Extrapolate two steps to where they would end if each shrank by the same factor."""
        first_step = once - start
        change = twice - once - first_step
        length = np.linalg.norm(first_step, axis=1, keepdims=True)
        bend = np.linalg.norm(change, axis=1, keepdims=True)
        stretch = np.divide(length, bend, out=np.ones_like(length), where=bend > 0)
        stretch = np.maximum(stretch, 1)
        target = start + 2 * stretch * first_step + stretch**2 * change
        lowest = twice * (1 - _MOST_OF_THE_WAY)
        highest = twice + _MOST_OF_THE_WAY * (self.errors.sizes - twice)
        return np.clip(target, lowest, highest)


def _first_of_each(states: Floats) -> list[int]:
    """Return the places of the states that have not met an earlier one."""
    places: dict[bytes, int] = {}
    for place, state in enumerate(states.round(_MEETING_DECIMALS)):
        places.setdefault(state.tobytes(), place)
    return list(places.values())
