"""Hypotheses given as the columns of a matrix of predictions."""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, LabelsLike, Seed, TableLike
from bayesnoise._classes.matrix.chunked import Chunked
from bayesnoise._classes.matrix.prepared import PreparedMatrix
from bayesnoise._classes.matrix.storage import (
    MAX_COPIED_CELLS,
    Borrowed,
    Packed,
    Predictions,
    View,
    read_matrix,
)
from bayesnoise._classes.matrix.tally import MatrixTally, Source
from bayesnoise._core.conditional import Prepared
from bayesnoise._core.tally import Tally, listed_name
from bayesnoise._inputs.cells import is_dask
from bayesnoise._inputs.frames import check_width, column_names, select_columns
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.prior import read_log_prior
from bayesnoise._inputs.row_order import RowOrder, warn_if_unordered


@dataclass(frozen=True, eq=False, init=False)
class Columns:
    """A finite class, given by its predictions: ``X[i, j]`` is h_j(x_i).

    Hypothesis j makes k_j = sum_i [X[i, j] != y_i] errors, which is m L_S(h_j) in equation (12).

    Parameters
    ----------
    prior, log_prior : array_like or mapping, optional
        A weight for each column, or its natural log. The weights need not be normalised, and are
        equal by default. A mapping or a series is matched to a frame's column names.

    Notes
    -----
    X is an array, a frame whose column names name the hypotheses, a memory-mapped file or a Dask
    collection. It holds the labels of y, or booleans with True for the second label in sorted
    order. To predict, pass the same hypotheses' predictions on new rows.

    Up to 2^24 cells are copied. A larger matrix is used where it lies, and if it changes after the
    tally, whatever needs its rows again raises an error.

    A column's posterior probability is that of being the *true rule*, given that one of them is.
    It is not the probability of being the most accurate model, and can be near 1 for a lucky one.
    To choose among models, use `evaluate`.

    A certificate is valid only if the columns and the prior were chosen without these rows.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> P = [[0, 0], [1, 0], [1, 1], [1, 0]]
    >>> post = bn.full_bayes(bn.Columns().tally(P, [0, 1, 1, 1]))
    >>> post.probabilities.round(3).tolist()
    [0.921, 0.079]
    >>> post.predict([[1, 0]]).tolist()
    [1]
    """

    prior: Any
    log_prior: Any

    def __init__(self, prior: Any = None, *, log_prior: Any = None) -> None:
        object.__setattr__(self, "prior", deepcopy(prior))
        object.__setattr__(self, "log_prior", deepcopy(log_prior))

    def tally(self, X: TableLike, y: LabelsLike, *, rng: Seed = None) -> Tally:
        """Count each column's errors against the labels `y`. `rng` is unused."""
        labels = Labels.read(y, X)
        layout, rows, log_prior = self._read(X, labels.classes, labels)
        return MatrixTally(layout, rows, labels, log_prior)

    def prepare(self, X: TableLike, classes: NDArray[Any]) -> Prepared:
        """Read the matrix `X`, after which `given` takes one product with it."""
        layout, rows, log_prior = self._read(X, classes, None)
        return PreparedMatrix(layout, rows, log_prior)

    def _read(
        self, X: TableLike, classes: NDArray[Any], labels: Labels | None
    ) -> tuple[Source, Predictions, Floats]:
        """Return the matrix's layout, its predictions and its columns' log prior."""
        names = column_names(X)
        order = None if labels is None else labels._row_order
        if is_dask(X):
            chunked = Chunked(X, classes, order)
            log_prior = self._log_prior(chunked.shape, names)
            return _Layout(classes, names, len(log_prior), order), chunked, log_prior

        values = read_matrix(X, classes)
        log_prior = self._log_prior(values.shape, names)
        layout = _Layout(classes, names, len(log_prior))
        if values.size <= MAX_COPIED_CELLS:
            return layout, Packed.copy_of(View(values, classes)), log_prior
        # The pass that takes the checksum also counts errors, so it needs some labels.
        bits = np.zeros(len(values), bool) if labels is None else labels.bits
        return layout, Borrowed(values, classes, bits), log_prior

    def _log_prior(self, shape: tuple[int, ...], names: tuple[Hashable, ...] | None) -> Floats:
        """Return the log prior of the columns of a matrix, which must not be empty."""
        n_rows, n_hypotheses = shape
        if n_hypotheses == 0:
            raise ValueError("X has no columns, so there are no hypotheses.")
        if n_rows == 0:
            raise ValueError("X has no rows.")
        return read_log_prior(self.prior, self.log_prior, n_hypotheses, names=names)


@dataclass(frozen=True, eq=False)
class _Layout:
    """The columns of the training matrix, to be found again in a new one."""

    classes: NDArray[Any]
    names: tuple[Hashable, ...] | None
    width: int
    row_order: RowOrder | None = None

    def name(self, index: int) -> str:
        return listed_name(self.names, index)

    def predictions(self, X: TableLike) -> Predictions:
        X = select_columns(X, self.names)
        rows: Predictions
        if is_dask(X):
            warn_if_unordered(X, self.row_order)
            rows = Chunked(X, self.classes, self.row_order)
        else:
            rows = View(read_matrix(X, self.classes), self.classes)
        check_width(rows.shape[1], self.width)
        return rows

    def column(self, X: TableLike, index: int) -> Bools:
        return np.array(self.predictions(X).column(index))
