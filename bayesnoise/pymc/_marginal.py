"""The exact marginal posterior of theta = logit(eta): its density, quantiles and modes.

With w(k) the prior mass of the hypotheses that make k errors on the m rows,

    p(theta | S) = prior(theta) sum over k of w(k) exp(k theta - m softplus(theta)) / evidence
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.signal import find_peaks
from scipy.special import logsumexp

from bayesnoise._base.numerics import LN2, softplus
from bayesnoise._base.types import Floats
from bayesnoise._rules.full_bayes import FullBayes

_BINS = 20
# The grid joins every so many of some exact draws, which crowd at the peaks, to an even mesh.
_DRAWS = 10_000
_DRAW_SPACING = 25
_MESH = 600
# To bound memory, the grid is cut into one more part for each so many error counts.
_COUNTS_A_PART = 1000
# Log densities are floored here, where a float underflows, and the ends are padded with less.
_FLOOR = -700
_PADDING = -800


class Marginal:
    """The posterior of theta under full Bayes.

    Seeded exact draws only place the grid and the bins. Every mass is an integral.

    Attributes
    ----------
    grid, density : ndarray
        The density of theta, on points that cover all but about 1e-4 of the mass.
    edges : ndarray
        Cuts between bins of nearly equal mass.
    peaks, valleys : ndarray
        The modes, and the cuts between them. A valley is at most half as high as its peaks.
    """

    def __init__(self, fit: FullBayes) -> None:
        rng = np.random.default_rng(0)
        counts = fit.spectrum.counts[fit.bulk]
        q = fit.q[fit.bulk]
        self._below = fit.prior.distribution_function(counts, q)

        drawn_counts = rng.choice(counts, _DRAWS, p=q)
        theta = np.sort(fit.draw_theta(drawn_counts, rng))
        self.edges = np.quantile(theta, np.arange(1, _BINS) / _BINS)
        mesh = np.linspace(theta[0], theta[-1], _MESH)
        self.grid = np.union1d(theta[::_DRAW_SPACING], mesh)

        log_density = _log_density(fit, self.grid)
        self.density = np.exp(log_density)
        heights = np.maximum(log_density - log_density.max(), _FLOOR)
        # The padding lets a mode lie at the edge of the support.
        padded = np.pad(heights, 1, constant_values=_PADDING)
        tops = find_peaks(padded, prominence=LN2)[0] - 1
        lows = [left + np.argmin(heights[left:right]) for left, right in pairwise(tops)]
        self.peaks = self.grid[tops]
        self.valleys = self.grid[np.array(lows, dtype=int)]

    def masses(self, cuts: Floats) -> Floats:
        """Return the probability of each interval into which `cuts` divide the line."""
        below = [0.0, *map(self._below, cuts), 1.0]
        return np.diff(below).clip(0, 1)


def _log_density(fit: FullBayes, theta: Floats) -> Floats:
    counts = fit.spectrum.counts[fit.bulk]
    log_masses = fit.spectrum.log_masses[fit.bulk]
    parts = np.array_split(theta, len(counts) // _COUNTS_A_PART + 1)
    sums = [logsumexp(log_masses + np.outer(part, counts), axis=1) for part in parts]
    log_likelihood = np.concatenate(sums) - fit.spectrum.m * softplus(theta)
    log_prior = fit.prior.log_density(theta) - fit.prior.log_normaliser
    return log_likelihood + log_prior - fit.log_evidence
