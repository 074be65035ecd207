"""The objective of empirical Bayes on one side of the support, and its global maximum.

    F(theta) = A(theta) - (m / lambda) sp(lambda theta) + log p(eta)

Here A(theta) = log sum w(k) exp(k theta). F can have several maxima, so root finders and iteration
miss the best. But A is convex, so on any interval its chord bounds it from above, and that gives a
bound on F which needs no spectrum. The search splits the interval with the highest bound until
none can beat the best point, and then refines that point with a root finder.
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
_MAX_SCAN = 4000
_LEVEL = 1e-13


class Point(NamedTuple):
    """The objective at one theta. `slope` is scaled by a positive factor, and 0 if level."""

    theta: float
    value: float
    slope: float
    log_partition: float
    log_errors: float


class Objective:
    """F on theta <= `upper` for one side."""

    def __init__(self, spectrum: Spectrum, side: Side, upper: float = 0.0) -> None:
        order = slice(None, None, -1 if side.mirrored else 1)
        self.side, self.upper = side, min(upper, side.span[1])
        self.counts = np.ascontiguousarray(side.own(spectrum.counts)[order])
        self.log_masses = np.ascontiguousarray(spectrum.log_masses[order])
        self.plain = side.density is None  # The prior is P_lambda alone.
        # The slope of F as theta tends to -inf.
        self.tail = self.counts[0] + side.power - (side.m / 2 if side.lam == 0 else 0)

    def at(self, theta: float) -> Point:
        """Evaluate F and its slope."""
        terms = self.counts * theta
        terms += self.log_masses
        top = terms.max()
        near = np.flatnonzero(terms >= top - NEGLIGIBLE)
        weights = np.exp(terms[near] - top)
        log_partition = float(top + np.log(weights.sum()))
        errors = float(weights @ self.counts[near] / weights.sum())
        if errors > 1e-6:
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
        return self.edge() if points[0].value >= best.value - tolerance(best.value) else best

    def stationary_points(self) -> Iterator[tuple[Point, bool]]:
        """Yield each self-consistent theta, and whether it is a local maximum."""
        if self.tail < -POWER_TOLERANCE or (self.plain and self.side.lam in (0, np.inf)):
            return
        low, high = self._range()
        if high == -np.inf:
            return
        margin = 0.1 / self.side.lam if self.plain else 0.0
        points = self._scan(low - margin, min(high + margin, self.upper))
        sloped = [point for point in points if point.slope]
        for left, right in pairwise(sloped):
            if left.slope * right.slope < 0:
                yield self._root(left, right), left.slope > 0
        if self._edge_is_possible():
            yield self.edge(), not sloped or sloped[0].slope < 0
        if points[-1].theta == self.upper and points[-1].slope >= 0:
            yield points[-1], not sloped or sloped[-1].slope > 0

    def _rest(self, theta: Floats) -> Floats:
        return self.side.log_fixed(theta) - self.side.penalty(theta)

    def _slope(self, theta: float, log_errors: float) -> float:
        side = self.side
        if self.plain and 0 < side.lam < np.inf:
            slope = log_errors - np.log(side.m) - log_expit(side.lam * theta)
        else:
            gain = np.exp(log_errors) + self._density_slope(theta)
            slope = gain / side.m - side.rate(np.array(theta))
        return 0.0 if abs(slope) < _LEVEL else float(slope)

    def _density_slope(self, theta: float) -> float:
        low, high = self.side.span
        step = min(1e-5, (high - low) / 4)
        points = np.clip(theta, low + step, high - step) + np.array([-step, step])
        left, right = self.side.log_fixed(points)
        return 0.0 if left == right else float(np.clip((right - left) / (2 * step), -1e300, 1e300))

    def _edge_is_possible(self) -> bool:
        return abs(self.tail) <= POWER_TOLERANCE

    def edge(self) -> Point:
        """Return the limit at eta = 0, where only the fewest errors are left."""
        far = np.array(-1e3)
        fixed = self.side.log_fixed(far) - self.side.power * far
        value = float(self.log_masses[0] + fixed)
        return Point(-np.inf, value, 0.0, -np.inf, float(log(self.counts[0])))

    def _range(self) -> tuple[float, float]:
        """Return an interval that holds every maximiser but -inf."""
        side = self.side
        lam = side.lam if 0 < side.lam < np.inf else 1.0
        # Below this, F is within 1e-17 of its asymptote.
        flat = min(self.log_masses[0] - 40, -(40 + max(np.log(side.m / lam), 0)) / lam)
        if side.density is not None:
            low = min(flat, side.density.quantiles.min(initial=0) - 40)
            return max(low, side.span[0]), self.upper
        errors = np.array([self.counts[0], np.exp(self.at(0.0).log_errors)]) / side.m
        errors[errors > 0.5 - _LEVEL] = 0.5
        low, high = np.minimum(logit(errors) / lam, self.upper).tolist()
        if high == -np.inf and self.counts[-1] > 0:
            high = self.upper  # The prior's error has underflowed.
        return (min(flat, high - 1) if low == -np.inf else min(low, high)), high

    def _search(self, low: float, high: float) -> list[Point]:
        points = [self.at(theta) for theta in sorted({low, high})]
        best = max(point.value for point in points)
        queue: list[tuple[float, float, Point, Point]] = []
        fresh = list(pairwise(points))
        for _ in range(_MAX_SPLITS):
            for left, right in fresh:
                if self._may_be_level(left, right):
                    bound, peak = self._bound(left, right)
                    heapq.heappush(queue, (-bound, peak, left, right))
            if not queue or -queue[0][0] <= best + tolerance(best):
                break
            _, peak, left, right = heapq.heappop(queue)
            inset = (right.theta - left.theta) / 16
            middle = self.at(min(max(peak, left.theta + inset), right.theta - inset))
            points.append(middle)
            best, fresh = max(best, middle.value), [(left, middle), (middle, right)]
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
        chord = min(max(chord, np.exp(left.log_errors)), np.exp(right.log_errors))

        def height(theta: Floats) -> Floats:
            return left.log_partition + chord * (theta - left.theta) + self._rest(theta)

        if self.side.density is None:
            ideal = logit(min(chord / self.side.m, 0.5)) / self.side.lam
            peak = min(max(ideal, left.theta), right.theta)
            return float(height(np.array(peak))), float(peak)
        quantiles = np.clip(self.side.density.quantiles, left.theta, right.theta)
        grid = np.union1d(np.linspace(left.theta, right.theta, 129), quantiles)
        for _ in range(4):
            j = int(np.argmax(heights := height(grid)))
            bound, peak = float(heights[j]), float(grid[j])
            grid = np.linspace(grid[max(j - 1, 0)], grid[min(j + 1, len(grid) - 1)], 129)
        return bound, peak

    def _refine(self, points: list[Point]) -> Point:
        j = max(range(len(points)), key=lambda i: points[i].value)
        best = points[j]
        floor, step = best.value - tolerance(best.value), 1 if best.slope > 0 else -1
        # Where F is flat to rounding, only its slope still shows the way.
        while best.slope and 0 <= j + step < len(points):
            other = points[j + step]
            if other.slope * step < 0 or other.value < floor:
                return self._between(best, other, floor)
            best, j = other, j + step
        return best

    def _between(self, best: Point, other: Point, floor: float) -> Point:
        """Find the maximum towards which `best` slopes, before `other`."""
        for _ in range(60):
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
        if self.side.lam > self.counts[1]:
            for _ in range(60):
                further = self.at(2 * start.theta)
                if further.slope >= 0 >= start.slope:
                    return self._root(further, start)
                start = further
        return self.edge()

    def _root(self, one: Point, other: Point) -> Point:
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
        finest = 1e-3 / np.clip(self.side.lam, 1e-3, 1e100)
        while fresh and len(points) + len(fresh) <= _MAX_SCAN:
            wide = [(a, b) for a, b in fresh if b.theta - a.theta > finest]
            fresh = []
            for left, right in wide:
                if self._may_be_level(left, right):
                    points.append(middle := self.at((left.theta + right.theta) / 2))
                    fresh += [(left, middle), (middle, right)]
        return sorted(points)


def tolerance(value: float) -> float:
    """Return by how much two values of F must differ to be told apart."""
    return 1e-11 + 1e-15 * abs(value) if np.isfinite(value) else 0.0
