"""Ridge regressions of each class's indicator, with leave-one-out in closed form.

Trees are hard rules, and say little about how far a row is from a boundary. These smooth scores do.
With F the rows' features and t the indicator of a class, a ridge with the penalty a fits

    f = H t,    where H = F (F'F + a I)^-1 F'.

That is linear in t, so without row i its residual would be (t_i - f_i) / (1 - H_ii). On the
eigenvectors of F'F the inverse is diagonal, so one factorisation serves every penalty and class.
The penalty with the least sum of those squared residuals is kept.

A linear ridge takes the columns themselves as F. A kernel ridge takes each row's Gaussian kernel K
with a few hundred random *landmark* rows, times the inverse root of the landmarks' own kernel. Then
F F' approximates the kernel between all rows, at a cost linear in their number (Nystrom's method).

The kernel is K(x, c) = exp(-|x - c|^2), with no bandwidth to choose, because the rows are scaled
first. `Encoding` turns each number into a term of variance 1 (less if it has gaps), and each
category of share p into an indicator of variance p (1 - p). `encoding.variance` is the sum of those
variances, and rows are divided by its root. Two random rows then have a mean squared distance of 2
however wide the table is. Scikit-learn's SVC scales its kernel in the same way by default.

The intercept is a column of ones in F, and is penalised like the others on purpose: an exception
would need a factorisation for each penalty, or centred features. On m rows it shrinks by about
a / (m + a), which is slight unless the features say little and the table is small.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

from bayesnoise._base.threads import with_progress
from bayesnoise._base.types import Floats
from bayesnoise._classes.halfspaces.encoding import Encoding
from bayesnoise._inputs.table import Table


class _Kind(NamedTuple):
    """Whether a ridge works on the columns' ranks, and whether it is linear or has a kernel."""

    on_ranks: bool
    linear: bool


RIDGES = {
    "linear on ranks": _Kind(on_ranks=True, linear=True),
    "kernel on ranks": _Kind(on_ranks=True, linear=False),
    "kernel on values": _Kind(on_ranks=False, linear=False),
}

# A fit's time grows with the square of the number of landmarks.
_LANDMARKS = 400
# From 0.01 to about 300, for coordinates of total variance 1.
_PENALTIES = 10 ** np.arange(-2, 2.6, 0.5)
# From this many rows, single precision halves the time, and no row has leverage enough to mind.
_MANY_ROWS = 4_000
# A kernel's eigenvalue below this is left out, even in double precision.
_LEAST_EIGENVALUE = 1e-7
# A kernel's exponent stops here. Products of still smaller numbers underflow, which is slow.
_LEAST_EXPONENT = -40
# New rows are scored in blocks of this many cells, to bound the memory.
_BLOCK_CELLS = 2**21
# The penalties are compared on this many rows at a time, which stay in the cache.
_CACHED_ROWS = 256
# A new row further out than this many deviations is no more informative, and could overflow.
_FARTHEST = 1e6
# A score may stray this far outside [0, 1], so that an outlier's cannot outvote every other voter.
_OVERSHOOT = 0.5
# From this many columns, ranks are skipped if this share of the columns is near normal.
_MANY_COLUMNS = 100
_NEARLY_ALL = 0.95
# A column is near normal if it correlates this well with its ranks. A normal one has 0.977.
_LIKE_RANKS = 0.95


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
        precision = points.dtype
        centres = landmarks.astype(float)
        if not linear:
            basis = _whitening(_gaussian_kernel(centres, centres), precision)
            features = _gaussian_kernel(points, landmarks) @ basis.astype(precision)
        elif points.shape[1] > len(landmarks):
            # Wide rows are projected on the span of the landmarks: the same method, linear kernel.
            basis = centres.T @ _whitening(centres @ centres.T, precision)
            features = points @ basis.astype(precision)
        else:
            basis = np.eye(points.shape[1])
            features = points
        coefficients, left_out = _best_ridge(features, targets)
        weights = basis @ coefficients[:-1]
        offsets = coefficients[-1]
        return cls(None if linear else landmarks, weights, offsets), left_out

    def score(self, points: Floats) -> Floats:
        """Score new rows."""
        if self.landmarks is None:
            return points @ self.weights + self.offsets
        points = points.astype(self.landmarks.dtype, copy=False)
        kernel = _gaussian_kernel(points, self.landmarks)
        return kernel @ self.weights.astype(kernel.dtype) + self.offsets


@dataclass(frozen=True, eq=False)
class Ridges:
    """The ridges of `RIDGES`, on coordinates of total variance 1.

    Ranks tame long tails, and plain values keep the geometry. `ranks` maps each numeric term's
    values to its ranks. It is empty if the kernel on ranks is left out, and the values then stand
    in for the ranks.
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
        # Without ranks the two are equal, and one copy in single precision is enough.
        values = values.astype(precision, copy=False) if ranks else ranked
        fits = {}
        scores = []
        for name in with_progress(names, len(names), "Fitting ridges"):
            kind = RIDGES[name]
            points = ranked if kind.on_ranks else values
            fits[name], left_out = Ridge.fit(points, targets, points[landmarks], linear=kind.linear)
            scores.append(left_out)
        return cls(encoding, ranks, fits), _bounded(np.stack(scores))

    def score(self, table: Table) -> Floats:
        """Score new rows, as voters by rows by classes."""
        n_classes = len(self.fits["linear on ranks"].offsets)
        scores = np.empty((len(self.fits), len(table), n_classes))
        width = max(_LANDMARKS, len(self.encoding.terms))
        block_rows = max(1, _BLOCK_CELLS // width)
        starts = range(0, len(table), block_rows)
        for start in with_progress(starts, len(starts), "Scoring rows"):
            block = slice(start, start + block_rows)
            values = _coordinates(self.encoding, table.take(block))
            ranked = _ranked(values, self.ranks)
            for voter, (name, ridge) in enumerate(self.fits.items()):
                points = ranked if RIDGES[name].on_ranks else values
                scores[voter, block] = ridge.score(points)
        return _bounded(scores)


def useful_ridges(table: Table, encoding: Encoding) -> list[str]:
    """Name the ridges to fit. The ranks of many near-normal columns would add nothing but time."""
    if len(encoding.terms) < _MANY_COLUMNS:
        return list(RIDGES)
    stride = len(table) // _LANDMARKS + 1
    values = encoding.matrix(table.take(slice(None, None, stride)))
    ranks = rankdata(values, axis=0)
    values = values - values.mean(axis=0)
    ranks = ranks - ranks.mean(axis=0)
    # The correlation is products / norms, but a constant column would divide by 0.
    products = np.sum(values * ranks, axis=0)
    norms = np.linalg.norm(values, axis=0) * np.linalg.norm(ranks, axis=0)
    is_near_normal = products > _LIKE_RANKS * norms
    if is_near_normal.mean() > _NEARLY_ALL:
        return ["linear on ranks", "kernel on values"]
    return list(RIDGES)


def _best_ridge(features: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return the coefficients, with the intercept last, and the leave-one-out scores."""
    precision = features.dtype
    targets = targets.astype(precision)
    # The intercept's column takes the same penalty, so that one factorisation serves all of them.
    features = np.column_stack([features, np.ones(len(features), precision)])
    gram = features.T @ features
    variances, axes = np.linalg.eigh(gram.astype(float))

    # From here on the features lie along the axes, where (F'F + a I)^-1 is diagonal.
    features = features @ axes.astype(precision)
    inverses = 1 / (np.maximum(variances, 0) + _PENALTIES[:, None])  # Penalties by axes.
    inverses = inverses.astype(precision)
    coefficients = inverses[:, None, :] * (targets.T @ features)  # Penalties by classes by axes.

    squared_errors = np.zeros(len(_PENALTIES))
    leverages = np.empty((len(_PENALTIES), len(features)), precision)  # H_ii for each penalty.
    for start in range(0, len(features), _CACHED_ROWS):
        rows = slice(start, start + _CACHED_ROWS)
        leverages[:, rows] = inverses @ (features[rows] ** 2).T
        fitted = np.tensordot(coefficients, features[rows], (2, 1))  # Penalties by classes by rows.
        residuals = (targets[rows].T - fitted) / (1 - leverages[:, None, rows])
        squared_errors += np.sum(residuals**2, axis=(1, 2))

    best = squared_errors.argmin()
    fitted = features @ coefficients[best].T
    residuals = (targets - fitted) / (1 - leverages[best, :, None])
    left_out = targets - residuals
    return axes @ coefficients[best].T, left_out.astype(float)


def _whitening(kernel: Floats, precision: np.dtype) -> Floats:
    """Return W with W' kernel W = I, without the directions that rounding would swamp."""
    variances, axes = np.linalg.eigh(kernel)
    rounding = len(kernel) * np.finfo(precision).eps
    kept = variances > max(_LEAST_EIGENVALUE, rounding)
    return axes[:, kept] / np.sqrt(variances[kept])


def _gaussian_kernel(points: Floats, centres: Floats) -> Floats:
    """Return exp(-|x - c|^2), from 2 x.c - |x|^2 - |c|^2 in one array."""
    exponents = points @ (2 * centres.T)
    exponents -= np.einsum("ij,ij->i", points, points)[:, None]
    exponents -= np.einsum("ij,ij->i", centres, centres)
    np.clip(exponents, _LEAST_EXPONENT, 0, out=exponents)
    return np.exp(exponents, out=exponents)


def _coordinates(encoding: Encoding, table: Table) -> Floats:
    """Return the standardised rows, scaled so that the columns' variances sum to 1."""
    matrix = encoding.matrix(table)
    np.clip(matrix, -_FARTHEST, _FARTHEST, out=matrix)
    matrix /= np.sqrt(encoding.variance)
    return matrix


def _rank_maps(values: Floats, encoding: Encoding) -> dict[int, tuple[Floats, Floats]]:
    """Return each numeric column's distinct values, and their ranks on the scale of the values."""
    maps = {}
    for j, term in enumerate(encoding.terms):
        if term.level is not None:  # An indicator is its own rank.
            continue
        distinct, sizes = np.unique(values[:, j], return_counts=True)
        mid_ranks = np.cumsum(sizes) - sizes / 2
        centred = mid_ranks - len(values) / 2
        deviation = np.sqrt(sizes @ centred**2 / len(values)) or 1.0
        maps[j] = distinct, centred / deviation / np.sqrt(encoding.variance)
    return maps


def _ranked(values: Floats, maps: dict[int, tuple[Floats, Floats]]) -> Floats:
    """Replace the numeric columns by their ranks, interpolating between the values seen."""
    if not maps:
        return values
    ranked = values.copy(order="K")
    for j, (distinct, ranks) in maps.items():
        ranked[:, j] = np.interp(values[:, j], distinct, ranks)
    return ranked


def _bounded(scores: Floats) -> Floats:
    return np.clip(scores, -_OVERSHOOT, 1 + _OVERSHOOT)
