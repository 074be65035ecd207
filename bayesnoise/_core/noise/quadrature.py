"""Many one-dimensional integrals at once, adaptively and in log space.

Each integral starts from its own breakpoints. A panel is halved until Clenshaw-Curtis rules of 17
and 33 points agree on it. The rules include the panel's ends, so a narrow peak always lies in a
panel that holds the highest node seen, and is found however narrow it is. The finished panels
also give exact draws, by rejection.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayesnoise._base.numerics import NEGLIGIBLE, draw_between, group_log_sum, log
from bayesnoise._base.types import Floats, Ints

# Takes the indices of integrals, and points that broadcast against them.
LogIntegrand = Callable[[Ints, Floats], Floats]

_TOLERANCE = 1e-10
_MAX_HALVINGS = 80
# Rounding noise in an integrand never converges, and must not double the panels for ever.
_MAX_NEW_PANELS_EACH = 400


def _clenshaw_curtis(order: int) -> tuple[Floats, Floats]:
    angles = np.pi * np.arange(order + 1) / order
    degrees = np.arange(order + 1)
    moments = np.zeros(order + 1)
    moments[::2] = 1 / (1 - degrees[::2] ** 2)
    return (1 - np.cos(angles)) / 2, np.linalg.solve(np.cos(np.outer(degrees, angles)), moments)


_NODES, _WEIGHTS = _clenshaw_curtis(32)
_ERROR_WEIGHTS = _WEIGHTS.copy()
_ERROR_WEIGHTS[::2] -= _clenshaw_curtis(16)[1]


@dataclass(frozen=True)
class Panels:
    """Intervals on each of which the integrand is resolved, and the integrals they add up to."""

    integrand: LogIntegrand
    owner: Ints
    left: Floats
    right: Floats
    log_mass: Floats
    log_height: Floats
    log_total: Floats

    def draw(self, which: Ints, rng: np.random.Generator) -> Floats:
        """Draw one point from each of the normalised integrands listed in `which`."""
        order = np.flatnonzero(self.log_mass > -np.inf)
        order = order[np.argsort(self.owner[order], kind="stable")]
        owner = self.owner[order]
        shares = np.exp(self.log_mass[order] - self.log_total[owner])
        first, end = np.searchsorted(owner, which), np.searchsorted(owner, which, side="right")
        panel = order[draw_between(shares, first, end, rng)]
        points, pending = np.empty(len(which)), np.arange(len(which))
        while len(pending):
            # As fewer draws remain each gets more tries, so that stragglers take few rounds.
            tries = min(max(len(which) // len(pending), 1), 16)
            here = panel[pending, None]
            offers = rng.uniform(self.left[here], self.right[here], (len(pending), tries))
            # On a resolved panel the peak exceeds the highest node by far less than this margin.
            slack = self.log_height[here] + 0.3 - self.integrand(which[pending, None], offers)
            accepted = rng.standard_exponential(offers.shape) >= slack
            points[pending] = offers[np.arange(len(pending)), accepted.argmax(axis=1)]
            pending = pending[~accepted.any(axis=1)]
        return points


def integrate(integrand: LogIntegrand, breakpoints: Floats) -> Panels:
    """Integrate exp(integrand) between the ends of each sorted row of `breakpoints`."""
    size = len(breakpoints)
    heights = integrand(np.arange(size)[:, None], breakpoints)
    visible = heights >= heights.max(axis=1, keepdims=True) - NEGLIGIBLE
    owner, j = np.nonzero((visible[:, :-1] | visible[:, 1:]) & (np.diff(breakpoints) > 0))
    panels = _measure(integrand, owner, breakpoints[owner, j], breakpoints[owner, j + 1])
    for halvings in range(_MAX_HALVINGS + 1):
        owner, left, right, log_mass, log_height, log_error = panels
        log_total = group_log_sum(owner, log_mass, size)
        tolerance = _TOLERANCE + 1e-14 * np.abs(np.nan_to_num(log_total, neginf=0))
        split = log_error > (log_total + np.log(tolerance))[owner]
        split &= np.bincount(owner[split], minlength=size)[owner] <= _MAX_NEW_PANELS_EACH
        if halvings == _MAX_HALVINGS or not split.any():
            break
        middle = (left[split] + right[split]) / 2
        halves = _measure(
            integrand,
            np.tile(owner[split], 2),
            np.append(left[split], middle),
            np.append(middle, right[split]),
        )
        panels = [np.append(old[~split], new) for old, new in zip(panels, halves, strict=True)]
    return Panels(integrand, owner, left, right, log_mass, log_height, log_total)


def _measure(integrand: LogIntegrand, owner: Ints, left: Floats, right: Floats) -> list[np.ndarray]:
    width = right - left
    values = integrand(owner[:, None], left[:, None] + width[:, None] * _NODES)
    log_height = values.max(axis=1)
    scaled = np.exp(values - np.nan_to_num(log_height, neginf=0)[:, None])
    log_scale = log_height + log(width)
    log_mass = log_scale + log(scaled @ _WEIGHTS)
    log_error = log_scale + log(np.abs(scaled @ _ERROR_WEIGHTS))
    return [owner, left, right, log_mass, log_height, log_error]
