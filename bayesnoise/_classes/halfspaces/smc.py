"""Tempered sequential Monte Carlo for the spectrum of half-spaces.

The likelihood of equation (12) sees a half-space, with weights v, only through its k(v) errors on
the m rows. So every rule needs only the spectrum w(k), the prior probability of k errors.

Draws from the prior pi never reach the few errors where the posterior lives. So a population of
particles is cooled through the targets

    pi(v) exp(-beta k(v)) / Z(beta),    from beta = 0 upwards.

Each stage

1. raises beta as far as the states that the last stage visited can bear to be reweighted;
2. multiplies Z by their mean weight;
3. resamples a population from them;
4. moves each particle by several sweeps of slice moves, one along each of a set of directions.

Along any unit direction, the coordinate of v is standard normal under the prior, and independent
of the rest. A move of that coordinate alone costs O(m), where one of all d weights costs O(m d).

A particle with k errors is a draw from the prior given k, whichever stage it came from. So the
stages pool into one estimate: with n(k) visits in all, and N at each stage t,

    w(k) = n(k) / sum over t of N exp(-beta_t k) / Z(beta_t).

Negating v turns k errors into m - k and keeps its prior, so the sampler works throughout with the
*folded* count, min(k, m - k).
"""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import logsumexp

from bayesnoise._base.numerics import log, log_normalise, log_sum
from bayesnoise._base.threads import run_tasks, with_progress
from bayesnoise._base.types import Floats, Ints
from bayesnoise._classes.halfspaces import kernels
from bayesnoise._classes.halfspaces.directions import batches, guess_directions, margins_of
from bayesnoise._classes.halfspaces.kernels import Singles

# Each stage cools until the effective sample size has fallen to this share.
_EFFECTIVE_SHARE = 0.6
# The steps of beta that are tried, as shares of what is left: eight to each of 24 halvings.
_STEP_SHARES = 2.0 ** (-np.arange(24 * 8) / 8)
# A stage repeats its sweep until each particle has made some number of moves. Where the target is
# rugged, more moves help more than more particles do, so that number grows with the population.
_MOVES_A_PARTICLE = 0.6
_FEWEST_MOVES = 48
_MOST_MOVES = 150
# The first bracket of a move, in guessed standard deviations.
_BRACKET = 12.0
_WHOLE_ELLIPSE = 2 * np.pi
# About this many moves of a sweep search the whole ellipse, and so can jump between wedges.
_WIDE_MOVES = 2
# The last beta lies this far past the most that a rule needs at lambda = 1.
_SPARE_BETA = 2
_PROGRESS_TICKS = 50


def coldest(rows: int) -> float:
    """Return the last beta. At lambda = 1, even a single error asks for only about log(m)."""
    return math.log(rows + 1) + _SPARE_BETA


class Run:
    """One population of particles, and every state that it has visited.

    Attributes
    ----------
    betas, log_normalisers : list of float
        Beta and log Z(beta) at each stage so far.
    visited, visited_counts : list of ndarray
        The particles and their folded counts after each sweep, of which a stage has `sweeps`.
    """

    def __init__(self, signed: Singles, size: int, rng: np.random.Generator) -> None:
        self.signed = signed
        self.rng = rng
        dimensions, self.rows = signed.shape
        moves = np.clip(_MOVES_A_PARTICLE * size, _FEWEST_MOVES, _MOST_MOVES)
        self.sweeps = math.ceil(moves / dimensions)
        self.betas = [0.0]
        self.log_normalisers = [0.0]
        self.visited: list[Singles] = []
        self.visited_counts: list[Ints] = []
        # The first stage draws from the prior. With no directions, a sweep only counts and folds.
        no_directions = np.empty((0, dimensions))
        for _ in range(self.sweeps):
            self.particles = rng.standard_normal((size, dimensions))
            self._sweep(no_directions, slopes=signed[:0], brackets=np.empty(0))

    def cool(self) -> None:
        """Go through one stage."""
        states = np.concatenate(self.visited[-self.sweeps :])
        counts = np.concatenate(self.visited_counts[-self.sweeps :])
        beta = self.betas[-1]
        step = _cooling_step(counts, coldest(self.rows) - beta)
        self.betas.append(beta + step)

        log_weights = -step * counts.astype(float)
        log_normaliser = self.log_normalisers[-1] + log_sum(log_weights) - math.log(len(counts))
        self.log_normalisers.append(log_normaliser)

        directions, deviations = guess_directions(self.particles, self.signed)
        slopes = margins_of(directions, self.signed)
        brackets = np.minimum(_BRACKET * deviations, _WHOLE_ELLIPSE)

        parents = _resample(log_normalise(log_weights), len(self.particles), self.rng)
        self.particles = states[parents].astype(float)
        for _ in range(self.sweeps):
            self._sweep(directions, slopes, brackets)

    @property
    def progress(self) -> float:
        """The share of the cooling that is done, on the log scale on which stages are even."""
        done = math.log1p(self.rows * self.betas[-1])
        whole = math.log1p(self.rows * coldest(self.rows))
        return round(done / whole, 9)  # The steps may add up to a hair less than the last beta.

    def log_masses(self) -> Floats:
        """Pool the stages into the log prior mass of each folded count."""
        visits = np.bincount(np.concatenate(self.visited_counts), minlength=self.rows // 2 + 1)
        seen = np.flatnonzero(visits)
        log_tilts = -np.outer(seen, self.betas) - self.log_normalisers
        log_masses = log(visits)
        log_masses[seen] -= logsumexp(log_tilts, axis=1)
        return log_normalise(log_masses)

    def _sweep(self, directions: Floats, slopes: Singles, brackets: Floats) -> None:
        """Move each particle along each direction, and record where it ends."""
        particles = self.particles
        rng = self.rng
        size, dimensions = particles.shape
        # The errors do not depend on the length, so it is drawn afresh from its prior.
        squared_lengths = (particles**2).sum(axis=1)
        particles *= np.sqrt(rng.chisquare(dimensions, size) / squared_lengths)[:, None]

        moves = size, len(directions)
        is_wide = rng.random(moves) * dimensions < _WIDE_MOVES
        widths = np.where(is_wide, _WHOLE_ELLIPSE, brackets)
        partners = rng.standard_normal(moves)
        allowances = rng.standard_exponential(moves) / self.betas[-1]
        counts = np.empty(size, np.int64)
        for batch in batches(size, self.signed):
            margins = margins_of(particles[batch], self.signed)
            draws = widths[batch], partners[batch], allowances[batch]
            kernels.sweep(particles[batch], margins, directions, slopes, *draws, rng, counts[batch])

        particles[2 * counts > self.rows] *= -1
        self.visited.append(particles.astype(np.float32))
        self.visited_counts.append(np.minimum(counts, self.rows - counts))


def anneal(signed: Singles, particles: int, streams: Sequence[np.random.Generator]) -> list[Run]:
    """Cool one independent population for each stream of random numbers."""
    runs = run_tasks(lambda stream: Run(signed, particles, stream), streams)

    def ticks() -> Iterator[None]:
        for tick in range(1, _PROGRESS_TICKS + 1):
            while any(run.progress < tick / _PROGRESS_TICKS for run in runs):
                unfinished = [run for run in runs if run.progress < 1]
                run_tasks(Run.cool, unfinished)
            yield None

    list(with_progress(ticks(), _PROGRESS_TICKS, "Cooling half-spaces"))
    return runs


def _cooling_step(counts: Ints, most: float) -> float:
    """Return the largest rise in beta, up to `most`, that keeps enough effective particles."""
    steps = most * _STEP_SHARES
    excess, repeats = np.unique(counts - counts.min(), return_counts=True)

    def keeps_enough(step: float) -> bool:
        weights = np.exp(-step * excess)
        effective = (weights * repeats).sum() ** 2 / (weights**2 * repeats).sum()
        return effective >= _EFFECTIVE_SHARE * len(counts)

    # The steps fall, and if none keeps enough the last is taken.
    return float(steps[bisect_left(steps[:-1], True, key=keeps_enough)])


def _resample(log_weights: Floats, size: int, rng: np.random.Generator) -> Ints:
    """Resample systematically: at evenly spaced points, which share one random offset."""
    points = (rng.random() + np.arange(size)) / size
    edges = np.cumsum(np.exp(log_weights))
    return np.minimum(np.searchsorted(edges, points), len(log_weights) - 1)
