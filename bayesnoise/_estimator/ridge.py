"""Kernel ridge regression on labels of -1 and +1, with leave-one-out in closed form.

Trees and half-spaces are hard rules, and say little about how far a row is from the boundary. These
smooth scores do. A ridge fit is linear in the labels, f = H t, so without row i it would give
(f_i - H_ii t_i) / (1 - H_ii). The kernel is taken against a few hundred landmark rows (Nystrom's
method), which keeps the cost linear in the rows.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayesnoise._base.types import Bools, Floats
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._inputs.table import Table

LANDMARKS = 400

_PENALTIES = 10 ** np.arange(-2, 2.6, 0.5)
_BLOCK_CELLS = 2**22
# A new row further out than this many deviations is no more informative, and could overflow.
_FARTHEST = 1e6


@dataclass(frozen=True, eq=False)
class Space:
    """Coordinates of total variance 1. The terms in `ranks` are replaced by their ranks."""

    encoding: Encoding
    ranks: dict[int, tuple[Floats, Floats]]

    @classmethod
    def of(cls, table: Table, encoding: Encoding, *, ranked: bool) -> Space:
        """Fit to these rows. Ranks tame long tails, and plain values keep the geometry."""
        ranks = {}
        for j, term in enumerate(encoding.terms):
            if ranked and term.level is None:
                cells = term.values(table.columns[term.column], centred=True)
                values, which, sizes = np.unique(cells, return_inverse=True, return_counts=True)
                middle = np.cumsum(sizes) - sizes / 2 - len(cells) / 2
                ranks[j] = values, middle / (middle[which].std() or 1.0)
        return cls(encoding, ranks)

    def coordinates(self, table: Table) -> Floats:
        """Return an array of rows by terms."""
        matrix = np.clip(self.encoding.matrix(table), -_FARTHEST, _FARTHEST)
        for j, (values, ranks) in self.ranks.items():
            matrix[:, j] = np.interp(matrix[:, j], values, ranks)
        return matrix / np.sqrt(self.encoding.variance)


@dataclass(frozen=True, eq=False)
class Ridge:
    """A fitted score: a row's kernel with the landmarks, times `weights`, plus `offset`."""

    space: Space
    sharpness: float | None
    landmarks: Floats
    weights: Floats
    offset: float

    @classmethod
    def fit(
        cls, space: Space, sharpness: float | None, table: Table, bits: Bools, landmarks: Table
    ) -> tuple[Ridge, Floats]:
        """Return the fit with the best penalty by leave-one-out, and its leave-one-out scores."""
        centres, targets = space.coordinates(landmarks), np.where(bits, 1.0, -1.0)
        variances, axes = np.linalg.eigh(_kernel(centres, centres, sharpness))
        whitening = axes[:, variances > 1e-7] / np.sqrt(variances[variances > 1e-7])
        features = _kernel(space.coordinates(table), centres, sharpness) @ whitening
        features = np.column_stack([features, np.ones(len(table))])

        variances, axes = np.linalg.eigh(features.T @ features)
        features, shrinkage = features @ axes, 1 / (variances[:, None] + _PENALTIES)
        coefficients = shrinkage * (targets @ features)[:, None]
        leverage = features**2 @ shrinkage
        held_out = (features @ coefficients - leverage * targets[:, None]) / (1 - leverage)
        best = ((held_out - targets[:, None]) ** 2).sum(axis=0).argmin()
        *weights, offset = axes @ coefficients[:, best]
        return cls(space, sharpness, centres, whitening @ weights, offset), _bounded(
            held_out[:, best]
        )

    def score(self, table: Table) -> Floats:
        """Score new rows."""
        scores, step = np.empty(len(table)), max(1, _BLOCK_CELLS // max(self.landmarks.shape))
        for start in range(0, len(table), step):
            block = slice(start, start + step)
            points = self.space.coordinates(table.take(block))
            scores[block] = _kernel(points, self.landmarks, self.sharpness) @ self.weights
        return _bounded(scores + self.offset)


def _kernel(points: Floats, centres: Floats, sharpness: float | None) -> Floats:
    """Return exp(-sharpness * squared distance), or the dot product if there is no sharpness."""
    products = points @ centres.T
    if sharpness is None:
        return products
    squares = (points**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1) - 2 * products
    return np.exp(-sharpness * np.maximum(squares, 0))


def _bounded(scores: Floats) -> Floats:
    """Keep an outlier's score from outvoting every other voter."""
    return np.clip(scores, -2, 2)
