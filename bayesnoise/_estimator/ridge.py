"""Ridge regressions of each class's indicator, with leave-one-out in closed form.

Trees and half-spaces are hard rules, and say little about how far a row is from a boundary. These
smooth scores do. A ridge fit is linear in the targets, f = H t, so without row i its residual would
be (t_i - f_i) / (1 - H_ii). A kernel is taken against a few hundred landmark rows (Nystrom's
method), which keeps the cost linear in the rows. All the classes share one factorisation.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import rankdata

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._inputs.table import Table

# Whether each ridge works on ranks, and whether it is linear or has a Gaussian kernel.
RIDGES = {
    "linear on ranks": (True, True),
    "kernel on ranks": (True, False),
    "kernel on values": (False, False),
}

_LANDMARKS = 400
_PENALTIES = 10 ** np.arange(-2, 2.6, 0.5)
# From this many rows, single precision halves the time, and no row has leverage enough to mind.
_MANY_ROWS = 4_000
_BLOCK_CELLS, _CACHED_ROWS = 2**21, 256
# A new row further out than this many deviations is no more informative, and could overflow.
_FARTHEST = 1e6
# A column is near normal if it correlates this well with its ranks. A normal one has 0.977.
_MANY_COLUMNS, _LIKE_RANKS = 100, 0.95


@dataclass(frozen=True, eq=False)
class Ridge:
    """Fitted scores: a row's kernel with the `landmarks`, times `weights`, plus `offsets`.

    A linear ridge has no landmarks, and its weights apply to the row itself.
    """

    landmarks: Floats | None
    weights: Floats
    offsets: Floats

    @classmethod
    def fit(
        cls, points: Floats, targets: Floats, landmarks: Floats, *, linear: bool
    ) -> tuple[Ridge, Floats]:
        """Return the fit with the best penalty by leave-one-out, and its leave-one-out scores."""
        centres = landmarks.astype(float)
        if not linear:
            basis = _whitening(_gaussian_kernel(centres, centres), points.dtype)
            features = _gaussian_kernel(points, landmarks) @ basis.astype(points.dtype)
        elif points.shape[1] > len(landmarks):
            basis = centres.T @ _whitening(centres @ centres.T, points.dtype)
            features = points @ basis.astype(points.dtype)
        else:
            basis, features = np.eye(points.shape[1]), points
        weights, left_out = _best_ridge(features, targets)
        return cls(None if linear else landmarks, basis @ weights[:-1], weights[-1]), left_out

    def score(self, points: Floats) -> Floats:
        """Score new rows."""
        if self.landmarks is None:
            return points @ self.weights + self.offsets
        kernel = _gaussian_kernel(points.astype(self.landmarks.dtype, copy=False), self.landmarks)
        return kernel @ self.weights.astype(kernel.dtype) + self.offsets


@dataclass(frozen=True, eq=False)
class Ridges:
    """The ridges of `RIDGES`, on coordinates of total variance 1.

    Ranks tame long tails, and plain values keep the geometry. `ranks` maps each numeric term's
    values to its ranks. It is empty if the kernel on ranks is left out.
    """

    encoding: Encoding
    ranks: dict[int, tuple[Floats, Floats]]
    fits: dict[str, Ridge]

    @classmethod
    def fit(
        cls,
        names: list[str],
        table: Table,
        encoding: Encoding,
        targets: Floats,
        rng: np.random.Generator,
    ) -> tuple[Ridges, Floats]:
        """Return the fits, and their leave-one-out scores as voters by rows by classes."""
        values = _coordinates(encoding, table)
        landmarks = rng.permutation(len(table))[:_LANDMARKS]
        ranks = _rank_maps(values, encoding) if "kernel on ranks" in names else {}
        precision: type[Any] = np.float32 if len(table) >= _MANY_ROWS else np.float64
        ranked = _ranked(values, ranks).astype(precision, copy=False)
        values = values.astype(precision, copy=False) if ranks else ranked
        fits, scores = {}, []
        for name in with_progress(names, len(names), "Fitting ridges"):
            on_ranks, linear = RIDGES[name]
            points = ranked if on_ranks else values
            fits[name], left_out = Ridge.fit(points, targets, points[landmarks], linear=linear)
            scores.append(left_out)
        return cls(encoding, ranks, fits), _bounded(np.stack(scores))

    def score(self, table: Table) -> Floats:
        """Score new rows, as voters by rows by classes."""
        classes = len(self.fits["linear on ranks"].offsets)
        scores = np.empty((len(self.fits), len(table), classes))
        step = max(1, _BLOCK_CELLS // max(_LANDMARKS, len(self.encoding.terms)))
        starts = range(0, len(table), step)
        for start in with_progress(starts, len(starts), "Scoring rows"):
            block = slice(start, start + step)
            values = _coordinates(self.encoding, table.take(block))
            ranked = _ranked(values, self.ranks)
            for voter, (name, ridge) in enumerate(self.fits.items()):
                on_ranks, _ = RIDGES[name]
                scores[voter, block] = ridge.score(ranked if on_ranks else values)
        return _bounded(scores)


def useful_ridges(table: Table, encoding: Encoding) -> list[str]:
    """Name the ridges to fit. The ranks of many near-normal columns would add nothing but time."""
    if len(encoding.terms) >= _MANY_COLUMNS:
        values = encoding.matrix(table.take(slice(None, None, len(table) // _LANDMARKS + 1)))
        values, ranks = (each - each.mean(axis=0) for each in (values, rankdata(values, axis=0)))
        norms = np.linalg.norm(values, axis=0) * np.linalg.norm(ranks, axis=0)
        if np.mean((values * ranks).sum(axis=0) > _LIKE_RANKS * norms) > 0.95:
            return ["linear on ranks", "kernel on values"]
    return list(RIDGES)


def _best_ridge(features: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return the weights, with the intercept last, and the leave-one-out scores."""
    precision = features.dtype
    features = np.column_stack([features, np.ones(len(features), precision)])
    variances, axes = np.linalg.eigh((features.T @ features).astype(float))
    shrinkages = 1 / (np.maximum(variances, 0) + _PENALTIES[:, None])
    # On the axes, each penalty scales the features' products with the targets.
    features = features @ axes.astype(precision)
    shrinkages, targets = shrinkages.astype(precision), targets.astype(precision)
    weights = shrinkages[:, None, :] * (targets.T @ features)

    squared_errors = np.zeros(len(_PENALTIES))
    leverages = np.empty((len(_PENALTIES), len(features)), precision)
    for start in range(0, len(features), _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        leverages[:, rows] = shrinkages @ (features[rows] ** 2).T
        residuals = targets[rows].T - np.tensordot(weights, features[rows], (2, 1))
        squared_errors += ((residuals / (1 - leverages[:, None, rows])) ** 2).sum(axis=(1, 2))
    best = squared_errors.argmin()
    residuals = (targets - features @ weights[best].T) / (1 - leverages[best, :, None])
    return axes @ weights[best].T, (targets - residuals).astype(float)


def _whitening(kernel: Floats, precision: np.dtype) -> Floats:
    """Return W with W' kernel W = I, without the directions that rounding would swamp."""
    variances, axes = np.linalg.eigh(kernel)
    kept = variances > max(1e-7, len(kernel) * np.finfo(precision).eps)
    return axes[:, kept] / np.sqrt(variances[kept])


def _gaussian_kernel(points: Floats, centres: Floats) -> Floats:
    """Return exp(-squared distance), in one array."""
    kernel = points @ (2 * centres.T)
    kernel -= np.einsum("ij,ij->i", points, points)[:, None]
    kernel -= np.einsum("ij,ij->i", centres, centres)
    # Products of still smaller numbers underflow, which is slow.
    return np.exp(np.clip(kernel, -40, 0, out=kernel), out=kernel)


def _coordinates(encoding: Encoding, table: Table) -> Floats:
    matrix = encoding.matrix(table)
    np.clip(matrix, -_FARTHEST, _FARTHEST, out=matrix)
    matrix /= np.sqrt(encoding.variance)
    return matrix


def _rank_maps(values: Floats, encoding: Encoding) -> dict[int, tuple[Floats, Floats]]:
    maps = {}
    for j, term in enumerate(encoding.terms):
        if term.level is None:
            distinct, sizes = np.unique(values[:, j], return_counts=True)
            ranks = np.cumsum(sizes) - sizes / 2 - len(values) / 2
            deviation = np.sqrt(sizes @ ranks**2 / len(values)) or 1.0
            maps[j] = distinct, ranks / deviation / np.sqrt(encoding.variance)
    return maps


def _ranked(values: Floats, maps: dict[int, tuple[Floats, Floats]]) -> Floats:
    ranked = values.copy(order="K") if maps else values
    for j, (distinct, ranks) in maps.items():
        ranked[:, j] = np.interp(values[:, j], distinct, ranks)
    return ranked


def _bounded(scores: Floats) -> Floats:
    """Keep an outlier's score from outvoting every other voter."""
    return np.clip(scores, -0.5, 1.5)
