"""The posterior of the overall flip rate, on a grid that grows fine where the posterior lies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import PchipInterpolator

from bayesnoise._base.numerics import NEGLIGIBLE
from bayesnoise._base.types import Floats, Ints
from bayesnoise._real_labels.flip_likelihood import FlipLikelihood, Mode

LEAST_RATE = 1e-6
# The grid starts with this many cells, and ends with as many across the rates whose log density is
# within _DROP of the highest.
_CELLS, _DROP = 7, 7.0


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
        highest = 1 - 1 / len(likelihood.destinations)
        modes = [likelihood.mode(LEAST_RATE, likelihood.prior()[0])]
        for rate in np.linspace(0, highest, _CELLS + 1)[1:]:
            peak = max(mode.log_evidence for mode in modes)
            modes.append(likelihood.mode(rate, modes[-1].point, peak))
            if rate > ceiling and modes[-1].log_evidence < peak - NEGLIGIBLE:
                break
        while True:
            rates, log_density = cls(likelihood, modes).nodes()
            peak = log_density.max()
            probable = log_density > peak - _DROP
            widths = np.diff(rates) * (probable[:-1] | probable[1:])
            coarse = np.flatnonzero(widths > max(1.01 * widths.sum() / _CELLS, LEAST_RATE))
            if not len(coarse):
                return cls(likelihood, modes)
            for cell in coarse[::-1]:
                left, right = modes[cell : cell + 2]
                middle = likelihood.mode(
                    (left.rate + right.rate) / 2, (left.point + right.point) / 2, peak
                )
                modes.insert(cell + 1, middle)

    def nodes(self) -> tuple[Floats, Floats]:
        """Return the rates and their log evidence."""
        rates = np.array([mode.rate for mode in self.modes])
        return rates, np.array([mode.log_evidence for mode in self.modes])

    @property
    def log_evidence(self) -> float:
        """The log of the evidence integrated over the rate."""
        rates, log_density = self.nodes()
        peak = log_density.max()
        return float(peak + np.log(np.trapezoid(np.exp(log_density - peak), rates)))

    def quantiles(self, size: int) -> tuple[Floats, Ints]:
        """Return evenly spaced quantiles of the rate, and the position of the mode nearest each."""
        rates, log_density = self.nodes()
        positions = np.linspace(0, len(rates) - 1, 50 * len(rates))
        fine_rates = np.interp(positions, np.arange(len(rates)), rates)
        density = PchipInterpolator(
            rates, np.exp(np.maximum(log_density - log_density.max(), -NEGLIGIBLE))
        )
        below = density.antiderivative()(fine_rates)
        levels = below[-1] * (np.arange(size) + 0.5) / max(size, 1)
        nearest = np.round(np.interp(levels, below, positions)).astype(int)
        return np.interp(levels, below, fine_rates), nearest

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return draws of the classes' flip rates and of their shares."""
        rates, nearest = self.quantiles(size)
        _, classes, rows = self.likelihood.scores.shape
        effects = rng.normal(size=(size, len(self.likelihood.free)))
        shares = np.empty((size, classes))
        for position in np.unique(nearest):
            mode, here = self.modes[position], nearest == position
            centre = self.likelihood.split(mode.point)[2]
            effects[here] = centre + effects[here] @ mode.class_scatter.T
            shares[here] = rng.dirichlet(rows * mode.shares + 1 / classes, here.sum())
        return self.likelihood.class_rates(rates[:, None], effects), shares
