"""The posterior of the overall flip rate, on a grid that grows fine where the posterior lies.

The rate's posterior is often skewed against 0, and can have two peaks: one that explains the
disagreement by overlap, and one by flips. So it gets no normal approximation. At each rate r of a
grid, Laplace's method integrates out the other parameters (`flip_likelihood`), which gives the
evidence p(labels | r). The prior is uniform, so that is the posterior density up to a constant.
Between the grid's rates it is interpolated.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from bayesnoise._base.numerics import NEGLIGIBLE
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.one_label.flip_likelihood import FlipLikelihood, Mode

LEAST_RATE = 1e-6
# The grid starts with this many cells, and ends with as many across the rates whose log density is
# within _DROP of the highest.
_CELLS = 7
_DROP = 7.0
# A cell may be this many times as wide as its fair share, so that rounding splits none.
_ROUNDING = 1.01
# The distribution function is inverted on this many points for each rate of the grid.
_POINTS_PER_RATE = 50


@dataclass(frozen=True, eq=False)
class RateGrid:
    """The modes along the overall rate for one spread, and the evidence at each."""

    likelihood: FlipLikelihood
    modes: list[Mode]

    @classmethod
    def fit(cls, likelihood: FlipLikelihood, ceiling: float) -> RateGrid:
        """Start from an even grid, and halve the cells that hold the posterior until it is fine.

        The evidence can have a second peak at any rate up to `ceiling`.
        """
        modes = _even_modes(likelihood, ceiling)
        while True:
            rates, log_density = cls(likelihood, modes).nodes()
            coarse = _coarse_cells(rates, log_density)
            if not len(coarse):
                return cls(likelihood, modes)
            # From the right, so that an insertion moves no cell that is still to be halved.
            for cell in coarse[::-1]:
                left, right = modes[cell : cell + 2]
                rate = (left.rate + right.rate) / 2
                start = (left.point + right.point) / 2
                modes.insert(cell + 1, likelihood.mode(rate, start, log_density.max()))

    def nodes(self) -> tuple[Floats, Floats]:
        """Return the rates and their log evidence."""
        rates = np.array([mode.rate for mode in self.modes])
        log_evidence = np.array([mode.log_evidence for mode in self.modes])
        return rates, log_evidence

    @property
    def log_evidence(self) -> float:
        """The log of the evidence integrated over the rate."""
        rates, log_density = self.nodes()
        peak = log_density.max()
        area = np.trapezoid(np.exp(log_density - peak), rates)
        return float(peak + np.log(area))

    def quantiles(self, size: int) -> tuple[Floats, Ints]:
        """Return evenly spaced quantiles of the rate, and the position of the mode nearest each."""
        rates, log_density = self.nodes()
        density = np.exp(np.maximum(log_density - log_density.max(), -NEGLIGIBLE))
        # A position is a fractional index into the grid.
        positions = np.linspace(0, len(rates) - 1, _POINTS_PER_RATE * len(rates))
        fine_rates = np.interp(positions, np.arange(len(rates)), rates)
        # This interpolation never overshoots, so the density stays positive.
        mass_below = PchipInterpolator(rates, density).antiderivative()(fine_rates)
        levels = mass_below[-1] * (np.arange(size) + 0.5) / max(size, 1)
        quantiles = np.interp(levels, mass_below, fine_rates)
        nearest = np.round(np.interp(levels, mass_below, positions)).astype(int)
        return quantiles, nearest

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return draws of the classes' flip rates and of their shares, each as draws by classes."""
        rates, nearest = self.quantiles(size)
        _, n_classes, n_rows = self.likelihood.scores.shape
        effects = rng.normal(size=(size, len(self.likelihood.free)))
        shares = np.empty((size, n_classes))
        for position in np.unique(nearest):
            mode = self.modes[position]
            here = nearest == position
            _, _, effects_at_mode = self.likelihood.split(mode.point)
            effects[here] = effects_at_mode + effects[here] @ mode.class_scatter.T
            # The expected size of each clean class, and one more row that they share.
            class_sizes = n_rows * mode.shares + 1 / n_classes
            shares[here] = rng.dirichlet(class_sizes, here.sum())
        return self.likelihood.class_rates(rates[:, None], effects), shares


def _even_modes(likelihood: FlipLikelihood, ceiling: float) -> list[Mode]:
    """Return the modes at evenly spaced rates, until past `ceiling` they no longer count."""
    highest = 1 - 1 / len(likelihood.destinations)
    prior_means, _ = likelihood.prior()
    modes = [likelihood.mode(LEAST_RATE, prior_means)]
    for rate in np.linspace(0, highest, _CELLS + 1)[1:]:
        peak = max(mode.log_evidence for mode in modes)
        mode = likelihood.mode(rate, modes[-1].point, peak)
        modes.append(mode)
        if rate > ceiling and mode.log_evidence < peak - NEGLIGIBLE:
            break
    return modes


def _coarse_cells(rates: Floats, log_density: Floats) -> Ints:
    """Return the cells that touch a probable rate, and span too large a part of all such cells."""
    is_probable = log_density > log_density.max() - _DROP
    touches_probable = is_probable[:-1] | is_probable[1:]
    widths = np.diff(rates) * touches_probable
    widest = max(_ROUNDING * widths.sum() / _CELLS, LEAST_RATE)
    return np.flatnonzero(widths > widest)
