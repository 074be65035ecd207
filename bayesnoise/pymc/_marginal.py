"""The exact marginal posterior of theta = logit(eta): its density, quantiles and modes."""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy.signal import find_peaks
from scipy.special import logsumexp

from bayesnoise._base.numerics import LN2, softplus
from bayesnoise._base.types import Floats
from bayesnoise._rules.full_bayes import FullBayes

_BINS = 20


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
        rng, spectrum = np.random.default_rng(0), fit.spectrum
        counts, q = spectrum.counts[fit.bulk], fit.q[fit.bulk]
        self._below = fit.prior.distribution_function(counts, q)
        theta = np.sort(fit.draw_theta(rng.choice(counts, 10_000, p=q), rng))
        self.edges = np.quantile(theta, np.arange(1, _BINS) / _BINS)
        self.grid = np.union1d(theta[::25], np.linspace(theta[0], theta[-1], 600))
        parts = np.array_split(self.grid, len(counts) // 1000 + 1)
        masses = spectrum.log_masses[fit.bulk]
        summed = np.concatenate([logsumexp(masses + np.outer(t, counts), axis=1) for t in parts])
        prior = fit.prior.log_density(self.grid) - fit.prior.log_normaliser
        log_density = summed - spectrum.m * softplus(self.grid) + prior - fit.log_evidence
        self.density = np.exp(log_density)
        heights = np.maximum(log_density - log_density.max(), -700)
        # The padding lets a mode lie at the edge of the support.
        tops = find_peaks(np.pad(heights, 1, constant_values=-800), prominence=LN2)[0] - 1
        lows = [a + np.argmin(heights[a:b]) for a, b in pairwise(tops)]
        self.peaks, self.valleys = self.grid[tops], self.grid[np.array(lows, dtype=int)]

    def masses(self, cuts: Floats) -> Floats:
        """Return the probability of each interval into which `cuts` divide the line."""
        return np.clip(np.diff([0.0, *map(self._below, cuts), 1.0]), 0, 1)
