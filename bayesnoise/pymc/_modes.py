"""The search for the modes of a noise model.

Given theta, the noise model's parameters, a hypothesis scores u . h(X), where
u[i] = loglik[i, 1] - loglik[i, 0]. Rates that were fitted to one hypothesis distrust the rows that
favour another. So drawing h and theta in turn stays where it began, and so does NUTS with h summed
out. The search has three stages.

1. Begin in many places. Take u at random values of theta, and scale it: a large factor lets the fit
   outweigh the prior of h, and a small one does the reverse. Also take what the peaks found so far
   leave of u, which trusts the rows that they distrust, and each peak's -u, which is its mirror.
2. Climb from each. Draw h, fit theta given h, and repeat while p(theta, y) rises. Two peaks are one
   mode if they give h nearly the same posterior, since a sampler then passes between them.
3. Weigh each mode. Fit a normal distribution with independent coordinates by maximising the
   evidence lower bound, E[log p(theta, y)] + entropy, which also estimates the mode's log mass.
   The curvature at the peak would not do: the peak of a hierarchical model may lie in a funnel.

A peak that is too light to matter is still returned, since it can trap a chain.

The search is seeded and only guides the sampler. Its errors cost speed, or at worst a mode.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize

from bayesnoise._base.types import Bools, Floats
from bayesnoise._core.conditional import Conditional
from bayesnoise.pymc._density import Density, Visit

# The factors on u. The first is 1, so the first climb goes where the sampler itself would.
_FACTORS = (1, 1 / 16, 64, 1 / 4, 16, 1, 4, 1, 1, 64)
# The deviation of the random values of theta. On a logit scale it spans rates of 0.02 to 0.98.
_JITTER = 2.0
# What is left of u counts only if it has more than this share of its length.
_LEAST_REMAINDER = 0.01
# A climb ends when a round gains less than this many nats, or after this many rounds.
_LEAST_GAIN = 0.5
_MOST_ROUNDS = 6
# Two peaks are one mode below this symmetric KL divergence between their posteriors of h, in nats.
_SAME_MODE = 4.0
# A fit ends when no coordinate's slope passes this, or after this many steps.
_FIT_OPTIONS = {"gtol": 0.05, "ftol": 1e-6, "maxiter": 60}
# The loss that stands for an impossible point, since the optimiser cannot back away from infinity.
_WALL = 1e10
# The lower bound averages over this many pairs of opposite draws, and starts from this deviation.
_DRAW_PAIRS = 4
_FIRST_SCALE = 0.1
# A mode matters unless it is lighter than the heaviest by this many nats, and by this many more for
# each coordinate, since the bound's error grows with them.
_MARGIN = 8.0
_MARGIN_A_COORDINATE = 0.25
# A lower peak is not weighed if it would be too light even with this many nats more a coordinate.
_MOST_EXTRA_WIDTH = 2.0
_MOST_MODES = 8


@dataclass(frozen=True, eq=False)
class Odds:
    """The posterior of h at one theta, as each row's score `u` and its `vote`, P(h(x_i) = 1)."""

    u: Floats
    vote: Floats

    @classmethod
    def of(cls, conditional: Conditional) -> Odds:
        """Summarise a posterior."""
        vote = conditional.label_mass(conditional.prepared.rows)[:, 1]
        return cls(_row_scores(conditional.loglik), vote)

    def divergence(self, other: Odds) -> float:
        """Return KL(P, Q) + KL(Q, P), in nats. The normalisers of the two posteriors cancel."""
        return float((self.u - other.u) @ (self.vote - other.vote))


@dataclass(frozen=True, eq=False)
class Mode:
    """A mode of p(theta, y).

    Attributes
    ----------
    centre : ndarray
        theta in the middle of the mode.
    scale : ndarray
        The deviation of each continuous coordinate.
    lean : ndarray
        For each continuous coordinate, 1 if its longer tail is to the right, and else -1.
    log_mass : float
        An estimate of the log of the mode's mass, up to a constant that all modes share.
    odds : Odds
        The posterior of h at the mode's peak.
    matters : bool
        Whether it may hold a share of the posterior. If not, chains only need a way out of it.
    """

    centre: Floats
    scale: Floats
    lean: Floats
    log_mass: float
    odds: Odds
    matters: bool


@dataclass(frozen=True, eq=False)
class _Peak:
    """The end of a climb."""

    visit: Visit
    odds: Odds


def find_modes(density: Density) -> list[Mode]:
    """Return a mode for each peak, heaviest first, or none if every climb ends in one place."""
    if not density.start.size:
        return []
    rng = np.random.default_rng(0)
    with np.errstate(all="ignore"):
        peaks = _find_peaks(density, rng)
        return _weigh_peaks(density, peaks, rng) if len(peaks) > 1 else []


def _find_peaks(density: Density, rng: np.random.Generator) -> list[_Peak]:
    """Return one peak for each mode that a climb reaches, in the order found."""
    peaks: list[_Peak] = []
    climbed: set[bytes] = set()
    for labels in _first_labels(density, peaks, rng):
        visit = _climb(density, labels, climbed, rng)
        if visit is None:
            continue
        peak = _Peak(visit, Odds.of(visit.conditional))
        same = [j for j, known in enumerate(peaks) if peak.odds.divergence(known.odds) < _SAME_MODE]
        if not same:
            peaks.append(peak)
        elif visit.log_density > peaks[same[0]].visit.log_density:
            peaks[same[0]] = peak
    return peaks


def _first_labels(
    density: Density, peaks: list[_Peak], rng: np.random.Generator
) -> Iterator[Bools]:
    """Yield labels from which to climb. The caller adds to `peaks` in between."""
    theta = density.start
    for factor in _FACTORS:
        visit = density.visit(theta, rng)
        theta = _random_theta(density, rng)
        if visit is None:
            continue
        u = _row_scores(visit.conditional.loglik)
        yield _draw_labels(visit, factor * u, rng)
        remainder = _remainder(u, peaks)
        if np.linalg.norm(remainder) > _LEAST_REMAINDER * np.linalg.norm(u):
            stretch = np.linalg.norm(u) / np.linalg.norm(remainder)
            yield _draw_labels(visit, max(factor, 1) * stretch * remainder, rng)
    for peak in _highest_first(peaks):
        yield _draw_labels(peak.visit, -peak.odds.u, rng)


def _random_theta(density: Density, rng: np.random.Generator) -> Floats:
    continuous = rng.normal(density.start[: density.continuous], _JITTER)
    discrete = [rng.choice(values) for values in density.discrete_values]
    return np.append(continuous, discrete)


def _row_scores(loglik: Floats) -> Floats:
    """Return u, with 0 for a row on which a label is ruled out."""
    u = loglik[:, 1] - loglik[:, 0]
    return np.where(np.isfinite(u), u, 0.0)


def _remainder(u: Floats, peaks: list[_Peak]) -> Floats:
    """Return the part of u that is orthogonal to the highest peak's own."""
    if not peaks:
        return np.zeros_like(u)
    known = _highest_first(peaks)[0].odds.u[:, None]
    return u - known @ np.linalg.lstsq(known, u, rcond=None)[0]


def _draw_labels(visit: Visit, u: Floats, rng: np.random.Generator) -> Bools:
    """Draw h(X) under other row scores, keeping to the labels that the model allows."""
    loglik = np.column_stack([np.zeros_like(u), u])
    loglik[np.isneginf(visit.conditional.loglik)] = -np.inf
    return visit.conditional.prepared.condition(loglik).draw_labels(1, rng)[0]


def _highest_first(peaks: list[_Peak]) -> list[_Peak]:
    return sorted(peaks, key=lambda peak: -peak.visit.log_density)[:_MOST_MODES]


def _climb(
    density: Density, labels: Bools, climbed: set[bytes], rng: np.random.Generator
) -> Visit | None:
    """Return the top of a climb, or None if it joins an earlier one, whose labels are `climbed`."""
    best = None
    path: set[bytes] = set()
    for _ in range(_MOST_ROUNDS):
        key = np.packbits(labels).tobytes()
        if key in climbed:
            best = None
        if key in climbed or key in path:
            break
        path.add(key)
        visit = density.visit(_fit(density, labels), rng)
        if visit is None:
            break
        gain = np.inf if best is None else visit.log_density - best.log_density
        if gain > 0:
            best = visit
        if gain < _LEAST_GAIN:
            break
        labels = visit.labels
    climbed |= path
    return best


def _fit(density: Density, labels: Bools) -> Floats:
    """Return a theta that is likely given the labels."""
    theta = _fit_continuous(density, density.start, labels)
    if not density.discrete_values:
        return theta
    for entry, values in enumerate(density.discrete_values, start=density.continuous):
        candidates = np.tile(theta, (len(values), 1))
        candidates[:, entry] = values
        heights = [density.given_labels(candidate, labels)[0] for candidate in candidates]
        theta = candidates[np.nan_to_num(heights, nan=-np.inf).argmax()]
    return _fit_continuous(density, theta, labels)


def _fit_continuous(density: Density, theta: Floats, labels: Bools) -> Floats:
    continuous, discrete = np.split(theta, [density.continuous])

    def height(values: Floats) -> tuple[float, Floats]:
        return density.given_labels(np.append(values, discrete), labels)

    return np.append(_maximise(height, continuous), discrete)


def _maximise(height: Callable[[Floats], tuple[float, Floats]], start: Floats) -> Floats:
    """Climb a function that returns its value and its gradient."""

    def loss(values: Floats) -> tuple[float, Floats]:
        with suppress(ValueError):  # As from a covariance that is singular far from the mode.
            value, slope = height(values)
            if np.isfinite(value) and np.isfinite(slope).all():
                return -value, -slope
        return _WALL, np.zeros_like(values)

    if not start.size:
        return start
    return minimize(loss, start, jac=True, method="L-BFGS-B", options=_FIT_OPTIONS).x


def _weigh_peaks(density: Density, peaks: list[_Peak], rng: np.random.Generator) -> list[Mode]:
    """Return the mode around each peak, heaviest first."""
    margin = _MARGIN + _MARGIN_A_COORDINATE * len(density.start)
    # The same draws serve every mode, so their noise largely cancels between modes.
    draws = rng.normal(size=(_DRAW_PAIRS, density.continuous))
    draws /= np.sqrt(np.mean(draws**2, axis=0))
    draws = np.vstack([draws, -draws])

    modes: list[Mode] = []
    unweighed = list(peaks)
    for peak in _highest_first(peaks):
        if modes:
            log_width = np.log(modes[0].scale).sum() + _MOST_EXTRA_WIDTH * density.continuous
            if peak.visit.log_density + log_width < modes[0].log_mass - margin:
                break
        mode = _weigh(density, peak, draws, rng)
        if mode is not None:
            unweighed.remove(peak)
            modes.append(mode)
            modes.sort(key=lambda mode: -mode.log_mass)
    if not modes:
        return []

    least_log_mass = modes[0].log_mass - margin
    modes += [_light_mode(peak, modes[0], least_log_mass) for peak in unweighed]
    modes.sort(key=lambda mode: -mode.log_mass)
    return [replace(mode, matters=mode.log_mass > least_log_mass) for mode in modes]


def _light_mode(peak: _Peak, heaviest: Mode, most_log_mass: float) -> Mode:
    """Return a mode at a peak that was not weighed. It borrows the shape of the heaviest."""
    log_mass = min(peak.visit.log_density + np.log(heaviest.scale).sum(), most_log_mass)
    return replace(heaviest, centre=peak.visit.theta, log_mass=log_mass, odds=peak.odds)


def _weigh(density: Density, peak: _Peak, draws: Floats, rng: np.random.Generator) -> Mode | None:
    """Fit a normal distribution to a mode, on fixed standard `draws`, each with its own h."""
    discrete = peak.visit.theta[density.continuous :]
    labellings = peak.visit.conditional.draw_labels(_DRAW_PAIRS, rng)
    labellings = np.vstack([labellings, labellings])

    def thetas(centre: Floats, log_scale: Floats) -> list[Floats]:
        return [np.append(centre + np.exp(log_scale) * draw, discrete) for draw in draws]

    def heights_and_slopes(centre: Floats, log_scale: Floats) -> tuple[Floats, Floats]:
        found = map(density.given_labels, thetas(centre, log_scale), labellings)
        heights, slopes = zip(*found, strict=True)
        return np.array(heights), np.array(slopes)

    def lower_bound(parameters: Floats) -> tuple[float, Floats]:
        centre, log_scale = np.split(parameters, 2)
        heights, slopes = heights_and_slopes(centre, log_scale)
        in_centre = slopes.mean(axis=0)
        in_log_scale = np.exp(log_scale) * np.mean(slopes * draws, axis=0) + 1
        return heights.mean() + log_scale.sum(), np.append(in_centre, in_log_scale)

    first_centre = density.start[: density.continuous]
    first_log_scale = np.full(density.continuous, np.log(_FIRST_SCALE))
    fitted = _maximise(lower_bound, np.append(first_centre, first_log_scale))
    centre, log_scale = np.split(fitted, 2)

    visits = [density.visit(theta, rng) for theta in thetas(centre, log_scale)]
    heights = [visit.log_density for visit in visits if visit is not None]
    if not heights:
        return None
    # The slope's even part about the centre is the third derivative, which has the skew's sign.
    third = np.mean(heights_and_slopes(centre, log_scale)[1] * (draws**2 - 1), axis=0)
    return Mode(
        centre=np.append(centre, discrete),
        scale=np.exp(log_scale),
        lean=np.where(third < 0, -1.0, 1.0),
        log_mass=float(np.mean(heights) + log_scale.sum()),
        odds=peak.odds,
        matters=True,
    )
