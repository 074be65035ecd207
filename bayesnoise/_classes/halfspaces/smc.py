"""Tempered sequential Monte Carlo for the spectrum of half-spaces.

Draws from the prior never reach the few errors where the posterior lives. So a population of
particles is cooled through the targets prior(w) exp(-beta k(w)), from beta = 0 upwards. Each stage
reweights the states that the last one visited, resamples and moves them. Its mean weight updates
the normaliser Z(beta).

Negating w turns k errors into m - k, so the sampler works with the folded count min(k, m - k).

Along any unit direction, the coordinate of w is standard normal and independent of the rest. An
elliptical slice move of that coordinate alone costs O(m), where one of all of w costs O(m d). The
directions are conjugate under a Gaussian guess at the target, so that one sweep through them
nearly forgets the starting point. A poor guess slows the mixing, and leaves the target as it is.

A particle with k errors is a draw from the prior given k, whichever stage it came from. So the
stages pool into one estimate: with n(k) visits in all, of which N_t were at stage t,

    w(k) = n(k) / sum over t of N_t exp(-beta_t k) / Z(beta_t).
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import logsumexp

from bayesnoise._base.numerics import log, log_normalise, log_sum
from bayesnoise._base.threads import run_tasks, stop_if_interrupted, with_progress
from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.halfspaces import kernels
from bayesnoise._classes.halfspaces.kernels import Singles

# Each stage cools until the effective sample size has fallen to this share.
_EFFECTIVE_SHARE = 0.6
# A stage repeats its sweep until each particle has made this many moves. Where the target is
# rugged, more moves help more than more particles do, so a larger run spends on both.
_FEWEST_MOVES, _MOST_MOVES = 48, 150
# The first bracket of a move, in guessed standard deviations.
_BRACKET = 12.0
# About this many moves of a sweep search the whole ellipse, and so can jump between wedges.
_WIDE_MOVES = 2
# This many particles are enough to tell which rows lie near the boundary.
_SCOUTS = 32
_PROGRESS_TICKS = 50
# A kernel cannot be interrupted, so one call passes over about this many cells.
_BATCH_CELLS = 2 * 10**7


def coldest(rows: int) -> float:
    """Return the last beta. At lambda = 1, even a single error asks for only about log(m)."""
    return math.log(rows + 1) + 2


class Run:
    """One population of particles, and every state that it has visited."""

    def __init__(self, signed: Singles, size: int, rng: np.random.Generator) -> None:
        self.signed, self.rng = signed, rng
        dimensions, self.rows = signed.shape
        self.sweeps = math.ceil(np.clip(0.6 * size, _FEWEST_MOVES, _MOST_MOVES) / dimensions)
        self.betas, self.log_normalisers = [0.0], [0.0]
        self.visited: list[Singles] = []
        self.visited_counts: list[Ints] = []
        for _ in range(self.sweeps):  # With no directions, a sweep only counts and folds.
            self.particles = rng.standard_normal((size, dimensions))
            self._sweep(np.empty((0, dimensions)), signed[:0], np.empty(0))

    def cool(self) -> None:
        """Go through one stage."""
        counts, beta = np.concatenate(self.visited_counts[-self.sweeps :]), self.betas[-1]
        step = _cooling_step(counts, coldest(self.rows) - beta)
        self.betas.append(beta + step)
        log_weights = -step * counts.astype(float)
        self.log_normalisers.append(
            self.log_normalisers[-1] + log_sum(log_weights) - math.log(len(counts))
        )
        directions, widths = self._directions()
        slopes = self._project(directions)
        parents = _resample(log_normalise(log_weights), len(self.particles), self.rng)
        self.particles = np.concatenate(self.visited[-self.sweeps :])[parents].astype(float)
        for _ in range(self.sweeps):
            self._sweep(directions, slopes, widths)

    @property
    def progress(self) -> float:
        """The share of the cooling that is done, on the log scale on which stages are even."""
        done = math.log1p(self.rows * self.betas[-1]) / math.log1p(self.rows * coldest(self.rows))
        return round(done, 9)

    def log_masses(self) -> Floats:
        """Pool the stages into the log prior mass of each folded count."""
        visits = np.bincount(np.concatenate(self.visited_counts), minlength=self.rows // 2 + 1)
        seen = np.flatnonzero(visits)
        reach = logsumexp(-np.outer(seen, self.betas) - self.log_normalisers, axis=1)
        masses = log(visits)
        masses[seen] -= reach
        return log_normalise(masses)

    def _sweep(self, directions: Floats, slopes: Singles, widths: Floats) -> None:
        particles, rng = self.particles, self.rng
        size, dimensions = particles.shape
        # The errors do not depend on the length, so it is drawn afresh from its prior.
        particles *= np.sqrt(rng.chisquare(dimensions, size) / (particles**2).sum(axis=1))[:, None]
        moves = size, len(directions)
        widths = np.where(rng.random(moves) * dimensions < _WIDE_MOVES, 2 * np.pi, widths)
        partners = rng.standard_normal(moves)
        allowances = rng.standard_exponential(moves) / self.betas[-1]
        counts = np.empty(size, np.int64)
        for batch in self._batches(size):
            margins = self._project(particles[batch])
            draws = widths[batch], partners[batch], allowances[batch]
            kernels.sweep(particles[batch], margins, directions, slopes, *draws, rng, counts[batch])
        particles[2 * counts > self.rows] *= -1
        self.visited.append(particles.astype(np.float32))
        self.visited_counts.append(np.minimum(counts, self.rows - counts))

    def _project(self, weights: Floats) -> Singles:
        margins = np.zeros((len(weights), self.rows), np.float32)
        for batch in self._batches(len(weights)):
            kernels.add_margins(weights[batch], self.signed, margins[batch])
        return margins

    def _batches(self, passes: int) -> Iterator[slice]:
        """Split this many passes over the data into batches, between which Ctrl-C takes effect."""
        step = max(1, _BATCH_CELLS // self.signed.size)
        for start in range(0, passes, step):
            stop_if_interrupted()
            yield slice(start, min(start + step, passes))

    def _directions(self) -> tuple[Floats, Floats]:
        """Guess the precision I + c sum of nearness_i x_i x_i', with c matched to the particles."""
        scouts = self.particles[:: max(1, len(self.particles) // _SCOUTS)]
        dimensions = scouts.shape[1]
        scouts = scouts / np.sqrt((scouts**2).mean(axis=1, keepdims=True))
        margins = self._project(scouts)
        variance = margins.var(axis=0) + 1e-12
        distance = margins.mean(axis=0) ** 2 / variance
        nearness = np.exp(np.maximum(distance.min() - distance, -40) / 2)
        # The rows have length 1, so under the prior each margin has variance 1.
        strength = dimensions * max(0.0, 1 / (nearness * variance).sum() - 1 / nearness.sum())
        scaled = self.signed * np.sqrt(strength * nearness).astype(np.float32)
        precision = np.eye(dimensions)
        for batch in self._batches(dimensions):
            kernels.add_products(scaled, batch.start, batch.stop, precision)
        directions = _conjugate_directions(precision)
        deviations = np.sqrt((directions**2).sum(axis=1))
        return directions / deviations[:, None], np.minimum(_BRACKET * deviations, 2 * np.pi)


def anneal(signed: Singles, particles: int, streams: Sequence[np.random.Generator]) -> list[Run]:
    """Cool one independent population for each stream of random numbers."""
    runs = run_tasks(lambda stream: Run(signed, particles, stream), streams)

    def ticks() -> Iterator[None]:
        for tick in range(1, _PROGRESS_TICKS + 1):
            while any(run.progress < tick / _PROGRESS_TICKS for run in runs):
                run_tasks(Run.cool, [run for run in runs if run.progress < 1])
            yield None

    for _ in with_progress(ticks(), _PROGRESS_TICKS, "Cooling half-spaces"):
        pass
    return runs


def _conjugate_directions(precision: Floats) -> Floats:
    """Return rows V with V H V' = I, for the precision H, by Gram-Schmidt."""
    directions, images = np.eye(len(precision)), np.zeros_like(precision)
    for j, direction in enumerate(directions):
        stop_if_interrupted()
        direction -= np.einsum("i,it->t", images[:j, j], directions[:j])
        image = np.einsum("it,t->i", precision, direction)
        # H >= I, which rounding in single precision can break.
        length = math.sqrt(max((image * direction).sum(), (direction**2).sum()))
        direction /= length
        images[j] = image / length
    return directions


def _cooling_step(counts: Ints, most: float) -> float:
    """Return the largest rise in beta, up to `most`, that keeps enough effective particles."""
    steps = most * 2.0 ** (-np.arange(24 * 8) / 8)
    excess, repeats = np.unique(counts - counts.min(), return_counts=True)

    def keeps_enough(step: float) -> bool:
        weights = np.exp(-step * excess)
        effective = (weights * repeats).sum() ** 2 / (weights**2 * repeats).sum()
        return effective >= _EFFECTIVE_SHARE * len(counts)

    return float(steps[bisect_left(steps[:-1], True, key=keeps_enough)])


def _resample(log_weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Resample systematically."""
    points = (rng.random() + np.arange(size)) / size
    return np.minimum(np.searchsorted(np.cumsum(np.exp(log_weights)), points), len(log_weights) - 1)
