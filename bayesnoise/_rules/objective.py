"""The objective of empirical Bayes on one side of the support, and its global maximum.

    F(theta) = A(theta) - (m / lambda) sp(lambda theta) + log p(eta)

Here theta = logit(eta), sp is the softplus, p is the fixed density on eta if there is one, and
A(theta) = log sum w(k) exp(k theta) over the spectrum w. The slope of A is the expected number of
errors under the posterior at theta, and rises with theta. Without a density, F is level where that
error rate equals sigmoid(lambda theta), which is equation (11).

F can have several maxima, so root finders and iteration miss the best. The search has four steps.

1. Find an interval that holds every maximiser but theta = -inf.
2. Branch and bound. A is convex, so on any interval its chord bounds it from above, and that gives
   a bound on F which needs no spectrum. Split the interval with the highest bound, until none can
   beat the best point.
3. Refine the best point with a root finder on the slope.
4. Compare with the *edge*, eta = 0, which is a candidate if F tends to a finite limit there.
"""

import heapq
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, logit

from bayesnoise._base.numerics import NEGLIGIBLE, log, log_sum
from bayesnoise._base.types import Floats
from bayesnoise._core.noise.prior import POWER_TOLERANCE
from bayesnoise._core.noise.side import Side
from bayesnoise._core.spectrum import Spectrum

# F is constant for the class of all labelings at lambda = 1, and no interval is ever ruled out.
_MAX_SPLITS = 500
# A split stays this share of its interval away from both ends, so that the interval shrinks.
_LEAST_SPLIT = 1 / 16
# A slope below this is rounding.
_LEVEL = 1e-13
# exp(-40) vanishes beside 1, so terms that have fallen this far no longer bend F.
_VANISHED = 40
# A theta at which every density has reached its power law.
_FAR_TAIL = -1e3
# Expected errors below this are summed in log space, since they may underflow.
_FEW_ERRORS = 1e-6
# The step in theta for the slope of a density, and a finite stand-in for the slope at a jump.
_DENSITY_STEP = 1e-5
_STEEPEST = 1e300
# Under a density, a bound's peak is found on a grid of this many points, refined this many times.
_GRID_POINTS = 129
_GRID_REFINEMENTS = 4
# This many halvings or doublings use up the digits of a float.
_MAX_HALVINGS = 60
# The scan for fixed points: its most points, its finest step, and how far it looks past the range.
# The last two are in units of 1 / lambda, which is the scale on which F bends.
_MAX_SCAN = 4000
_FINEST_SCAN = 1e-3
_SCAN_MARGIN = 0.1


class Point(NamedTuple):
    """The objective at one theta.

    `value` is F, and `slope` its slope times a positive factor, or 0 if level. `log_partition` is
    A, and `log_errors` the log of its slope.
    """

    theta: float
    value: float
    slope: float
    log_partition: float
    log_errors: float


class Objective:
    """F on theta <= `upper` for one side."""

    def __init__(self, spectrum: Spectrum, side: Side, upper: float = 0.0) -> None:
        order = slice(None, None, -1 if side.mirrored else 1)
        self.side = side
        self.upper = min(upper, side.span[1])
        self.counts = np.ascontiguousarray(side.own(spectrum.counts)[order])
        self.log_masses = np.ascontiguousarray(spectrum.log_masses[order])
        self.plain = side.density is None  # The prior is P_lambda alone.
        # The slope of F as theta tends to -inf.
        penalty_slope = side.m / 2 if side.lam == 0 else 0
        self.tail = self.counts[0] + side.power - penalty_slope

    def at(self, theta: float) -> Point:
        """Evaluate F and its slope."""
        terms = self.counts * theta
        terms += self.log_masses
        top = terms.max()
        near = np.flatnonzero(terms >= top - NEGLIGIBLE)
        weights = np.exp(terms[near] - top)
        total = weights.sum()
        log_partition = float(top + np.log(total))
        errors = float(weights @ self.counts[near] / total)
        if errors > _FEW_ERRORS:
            log_errors = np.log(errors)
        else:
            log_errors = log_sum(terms + log(self.counts)) - log_partition
        value = log_partition + float(self._rest(np.array(theta)))
        return Point(theta, value, self._slope(theta, log_errors), log_partition, log_errors)

    def maximum(self) -> Point:
        """Return the global maximum. Its value is inf if F grows without bound in the tail."""
        if self.tail < -POWER_TOLERANCE:
            return self.edge()._replace(value=np.inf)
        if self.plain and self.side.lam in (0, np.inf):
            # In these limits F only rises, unless no hypothesis errs at all.
            return self.at(self.upper) if self.counts[-1] else self.edge()
        low, high = self._range()
        if high == -np.inf:
            return self.edge()
        points = self._search(low, high)
        best = self._refine(points)
        if not self._edge_is_possible():
            return best
        if self.plain:
            return self._follow_tail(best) if best.theta == low else best
        # At the lowest point, F has already reached its limit.
        edge_is_best = points[0].value >= best.value - tolerance(best.value)
        return self.edge() if edge_is_best else best

    def stationary_points(self) -> Iterator[tuple[Point, bool]]:
        """Yield each self-consistent theta, and whether it is a local maximum."""
        if self.tail < -POWER_TOLERANCE or (self.plain and self.side.lam in (0, np.inf)):
            return
        low, high = self._range()
        if high == -np.inf:
            return
        margin = _SCAN_MARGIN / self.side.lam if self.plain else 0.0
        points = self._scan(low - margin, min(high + margin, self.upper))
        sloped = [point for point in points if point.slope]
        for left, right in pairwise(sloped):
            if left.slope * right.slope < 0:
                yield self._root(left, right), left.slope > 0
        # An end of the range is a maximum if F falls away from it.
        if self._edge_is_possible():
            yield self.edge(), not sloped or sloped[0].slope < 0
        if points[-1].theta == self.upper and points[-1].slope >= 0:
            yield points[-1], not sloped or sloped[-1].slope > 0

    def _rest(self, theta: Floats) -> Floats:
        """Return F - A, the part that needs no spectrum."""
        return self.side.log_fixed(theta) - self.side.penalty(theta)

    def _slope(self, theta: float, log_errors: float) -> float:
        side = self.side
        if self.plain and 0 < side.lam < np.inf:
            # The log of the error rate over sigmoid(lambda theta), which cannot underflow.
            slope = log_errors - np.log(side.m) - log_expit(side.lam * theta)
        else:
            gain = np.exp(log_errors) + self._density_slope(theta)
            slope = gain / side.m - side.rate(np.array(theta))
        return 0.0 if abs(slope) < _LEVEL else float(slope)

    def _density_slope(self, theta: float) -> float:
        low, high = self.side.span
        step = min(_DENSITY_STEP, (high - low) / 4)
        centre = np.clip(theta, low + step, high - step)
        left, right = self.side.log_fixed(centre + np.array([-step, step]))
        if left == right:  # Both may be -inf.
            return 0.0
        slope = (right - left) / (2 * step)
        return float(np.clip(slope, -_STEEPEST, _STEEPEST))

    def _edge_is_possible(self) -> bool:
        return abs(self.tail) <= POWER_TOLERANCE

    def edge(self) -> Point:
        """Return the limit at eta = 0, where only the fewest errors are left."""
        far = np.array(_FAR_TAIL)
        fixed = self.side.log_fixed(far) - self.side.power * far
        value = float(self.log_masses[0] + fixed)
        return Point(-np.inf, value, 0.0, -np.inf, float(log(self.counts[0])))

    def _range(self) -> tuple[float, float]:
        """Return an interval that holds every maximiser but -inf."""
        side = self.side
        lam = side.lam if 0 < side.lam < np.inf else 1.0
        # Below `flat`, both A and the penalty have reached their asymptotes.
        one_count_left = self.log_masses[0] - _VANISHED
        no_penalty_left = -(_VANISHED + max(np.log(side.m / lam), 0)) / lam
        flat = min(one_count_left, no_penalty_left)
        if side.density is not None:
            low = min(flat, side.density.quantiles.min(initial=0) - _VANISHED)
            return max(low, side.span[0]), self.upper
        # A fixed point's error rate lies between the least of any hypothesis and the prior's.
        prior_errors = np.exp(self.at(0.0).log_errors)
        rates = np.array([self.counts[0], prior_errors]) / side.m
        rates[rates > 0.5 - _LEVEL] = 0.5
        low, high = np.minimum(logit(rates) / lam, self.upper).tolist()
        if high == -np.inf and self.counts[-1] > 0:
            high = self.upper  # The prior's error has underflowed.
        if low == -np.inf:
            return min(flat, high - 1), high
        return min(low, high), high

    def _search(self, low: float, high: float) -> list[Point]:
        """Branch and bound. Return every point that was evaluated, in order of theta."""
        points = [self.at(theta) for theta in sorted({low, high})]
        best = max(point.value for point in points)
        queue: list[tuple[float, float, Point, Point]] = []
        fresh = list(pairwise(points))
        for _ in range(_MAX_SPLITS):
            for left, right in fresh:
                if self._may_be_level(left, right):
                    bound, peak = self._bound(left, right)
                    heapq.heappush(queue, (-bound, peak, left, right))
            if not queue:
                break
            minus_bound, peak, left, right = heapq.heappop(queue)
            if -minus_bound <= best + tolerance(best):
                break
            inset = (right.theta - left.theta) * _LEAST_SPLIT
            theta = min(max(peak, left.theta + inset), right.theta - inset)
            middle = self.at(theta)
            points.append(middle)
            best = max(best, middle.value)
            fresh = [(left, middle), (middle, right)]
        return sorted(points)

    def _may_be_level(self, left: Point, right: Point) -> bool:
        """Errors and the rate both rise with theta, so they can meet only if their ranges do."""
        if not self.plain:
            return left.theta < right.theta
        rise = right.log_errors - left.log_errors
        return left.theta < right.theta and left.slope + rise >= 0 >= right.slope - rise

    def _bound(self, left: Point, right: Point) -> tuple[float, float]:
        """Return the peak of F with A replaced by its chord, and where that is."""
        chord = (right.log_partition - left.log_partition) / (right.theta - left.theta)
        # Rounding must not take the chord's slope past A's own slopes at the two ends.
        chord = min(max(chord, np.exp(left.log_errors)), np.exp(right.log_errors))

        def height(theta: Floats) -> Floats:
            return left.log_partition + chord * (theta - left.theta) + self._rest(theta)

        if self.side.density is None:
            ideal = logit(min(chord / self.side.m, 0.5)) / self.side.lam
            peak = min(max(ideal, left.theta), right.theta)
            return float(height(np.array(peak))), float(peak)
        quantiles = np.clip(self.side.density.quantiles, left.theta, right.theta)
        grid = np.union1d(np.linspace(left.theta, right.theta, _GRID_POINTS), quantiles)
        for _ in range(_GRID_REFINEMENTS):
            heights = height(grid)
            j = int(np.argmax(heights))
            bound = float(heights[j])
            peak = float(grid[j])
            below = grid[max(j - 1, 0)]
            above = grid[min(j + 1, len(grid) - 1)]
            grid = np.linspace(below, above, _GRID_POINTS)
        return bound, peak

    def _refine(self, points: list[Point]) -> Point:
        """Walk uphill from the best point until the slope turns, and find the maximum there."""
        j = max(range(len(points)), key=lambda i: points[i].value)
        best = points[j]
        floor = best.value - tolerance(best.value)
        step = 1 if best.slope > 0 else -1
        # Where F is flat to rounding, only its slope still shows the way.
        while best.slope and 0 <= j + step < len(points):
            other = points[j + step]
            if other.slope * step < 0 or other.value < floor:
                return self._between(best, other, floor)
            best = other
            j += step
        return best

    def _between(self, best: Point, other: Point, floor: float) -> Point:
        """Find the maximum towards which `best` slopes, before `other`."""
        for _ in range(_MAX_HALVINGS):
            if other.slope * best.slope < 0:
                root = self._root(best, other)
                if root.value >= floor:
                    return root
            middle = self.at((best.theta + other.theta) / 2)
            if middle.slope * best.slope >= 0 and middle.value >= floor:
                best = middle
            else:
                other = middle
            if not best.slope:
                break
        return best

    def _follow_tail(self, start: Point) -> Point:
        """Look further out for a maximum that beats eta = 0 by less than rounding."""
        # Only then does the penalty fade faster than what the next count adds to A.
        if self.side.lam > self.counts[1]:
            for _ in range(_MAX_HALVINGS):
                further = self.at(2 * start.theta)
                if further.slope >= 0 >= start.slope:
                    return self._root(further, start)
                start = further
        return self.edge()

    def _root(self, one: Point, other: Point) -> Point:
        """Return where the slope vanishes, between two points at which its sign differs."""
        from scipy.optimize import brentq

        seen = {one.theta: one, other.theta: other}

        def slope(theta: float) -> float:
            if theta not in seen:
                seen[theta] = self.at(theta)
            return seen[theta].slope

        root = brentq(slope, one.theta, other.theta, xtol=1e-300, rtol=1e-14, disp=False)
        return seen.get(root) or self.at(root)

    def _scan(self, low: float, high: float) -> list[Point]:
        """Evaluate F densely wherever the slope may vanish."""
        points = [self.at(low), self.at(high)]
        fresh = list(pairwise(points))
        finest = _FINEST_SCAN / np.clip(self.side.lam, 1e-3, 1e100)
        while fresh and len(points) + len(fresh) <= _MAX_SCAN:
            wide = [(a, b) for a, b in fresh if b.theta - a.theta > finest]
            fresh = []
            for left, right in wide:
                if self._may_be_level(left, right):
                    middle = self.at((left.theta + right.theta) / 2)
                    points.append(middle)
                    fresh += [(left, middle), (middle, right)]
        return sorted(points)


def tolerance(value: float) -> float:
    """Return by how much two values of F must differ to be told apart."""
    return 1e-11 + 1e-15 * abs(value) if np.isfinite(value) else 0.0
