"""Hypotheses given as fitted estimators or functions."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Bools, Floats, LabelsLike, Seed, TableLike
from bayesnoise._classes.matrix.prepared import PreparedMatrix
from bayesnoise._classes.matrix.storage import Packed, Predictions
from bayesnoise._classes.matrix.tally import MatrixTally
from bayesnoise._core.conditional import Prepared
from bayesnoise._core.tally import Tally
from bayesnoise._inputs.cells import as_array, is_dask, pandas_index
from bayesnoise._inputs.dask import import_dask
from bayesnoise._inputs.frames import column_names, select_columns
from bayesnoise._inputs.labels import Labels, encode
from bayesnoise._inputs.prior import read_log_prior
from bayesnoise._inputs.row_order import RowOrder, row_pieces, warn_if_unordered
from bayesnoise._inputs.rows import check_same_order

# A memory-mapped file reaches the predictors 64 MB at a time, which bounds their own copies.
_MAPPED_BYTES = 2**26


@dataclass(frozen=True, eq=False, init=False)
class Predictors:
    """A finite class of fitted estimators or functions.

    Hypothesis j makes k_j = sum_i [h_j(x_i) != y_i] errors, which is m L_S(h_j) in equation (12).

    Parameters
    ----------
    predictors : sequence or mapping
        Objects with a ``predict`` method, or functions of X. Each returns the labels of y, or
        booleans with True for the second label in sorted order. A mapping's keys name them.
    prior, log_prior : array_like or mapping, optional
        A weight for each predictor, or its natural log. Equal by default.

    Notes
    -----
    X reaches the predictors as it is. A Dask collection or a memory-mapped file reaches them in
    pieces of whole rows, and only their predictions are kept, at one bit each. The tally holds its
    own copies of estimators, so refitting one later changes nothing. Functions cannot be copied,
    and must keep giving the same answers.

    A predictor's posterior probability is that of being the *true rule*, given that one of them is.
    It is not the probability of being the most accurate model, and can be near 1 for a lucky one.
    To choose among models, use `evaluate`.

    Tally on rows that the predictors were not fitted to. Otherwise the one that overfits most wins,
    and no certificate is valid.

    Examples
    --------
    >>> import numpy as np
    >>> import bayesnoise as bn
    >>> rules = {"positive": lambda x: x > 0, "large": lambda x: x > 2}
    >>> tally = bn.Predictors(rules).tally(np.array([-1, 1, 2, 3]), [0, 1, 1, 1])
    >>> bn.mdl(tally).top(1)["hypothesis"].item()
    positive
    """

    names: tuple[str, ...]
    predictors: tuple[Any, ...]
    log_prior: Floats

    def __init__(
        self,
        predictors: Iterable[Any] | Mapping[Any, Any],
        *,
        prior: Any = None,
        log_prior: Any = None,
    ) -> None:
        if hasattr(predictors, "predict") or not isinstance(predictors, Iterable):
            raise TypeError("predictors must be a list or a mapping. Wrap a single one in a list.")
        models = tuple(predictors.values() if isinstance(predictors, Mapping) else predictors)
        if not models:
            raise ValueError("predictors is empty. Give at least one.")
        keys = list(predictors) if isinstance(predictors, Mapping) else _default_names(models)
        for key, model in zip(keys, models, strict=True):
            if not callable(getattr(model, "predict", model)):
                raise TypeError(f"The predictor {key} has no predict method and is not callable.")
        weights = read_log_prior(prior, log_prior, len(models), names=keys)
        object.__setattr__(self, "names", tuple(map(str, keys)))
        object.__setattr__(self, "predictors", models)
        object.__setattr__(self, "log_prior", weights)

    def tally(self, X: TableLike, y: LabelsLike, *, rng: Seed = None) -> Tally:
        """Run each predictor once, and count its errors against `y`. `rng` is unused."""
        labels = Labels.read(y, X)
        source = self._copies(X, labels.classes, labels._row_order)
        return MatrixTally(source, source.run(X), labels, self.log_prior)

    def prepare(self, X: TableLike, classes: NDArray[Any]) -> Prepared:
        """Run each predictor once on the rows `X`, ready for `given`."""
        source = self._copies(X, classes, None)
        return PreparedMatrix(source, source.predictions(X), self.log_prior)

    def _copies(self, X: TableLike, classes: NDArray[Any], order: RowOrder | None) -> "_Models":
        models = tuple(map(_private_copy, self.predictors))
        return _Models(classes, self.names, models, column_names(X), order)

    def __repr__(self) -> str:
        return f"Predictors({list(self.names)})"


@dataclass(frozen=True, eq=False)
class _Models:
    """The predictors, ready to be run on any rows."""

    classes: NDArray[Any]
    names: tuple[str, ...]
    models: tuple[Any, ...]
    features: tuple[Any, ...] | None
    row_order: RowOrder | None = None

    def name(self, index: int) -> str:
        return self.names[index]

    def predictions(self, X: TableLike) -> Predictions:
        X = select_columns(X, self.features)
        warn_if_unordered(X, self.row_order)
        return self.run(X)

    def column(self, X: TableLike, index: int) -> Bools:
        one = slice(index, index + 1)
        alone = replace(self, names=self.names[one], models=self.models[one])
        return alone.predictions(X).column(0)

    def run(self, X: TableLike) -> Packed:
        """Run every predictor, a piece at a time on rows that may not fit in memory."""
        if is_dask(X):
            dask = import_dask()
            run = dask.delayed(self, traverse=False).run_piece
            pieces = dask.compute(*map(run, row_pieces(X, self.row_order)))
        elif isinstance(X, np.memmap) and len(X):
            step = max(1, _MAPPED_BYTES * len(X) // X.nbytes)
            pieces = [self.run_piece(X[start : start + step]) for start in range(0, len(X), step)]
        else:
            pieces = [self.run_piece(X)]
        return Packed(pieces, len(self.models))

    def run_piece(self, X: TableLike) -> NDArray[np.uint8]:
        """Return the packed predictions on rows that are in memory."""
        n_rows = X.shape[0] if hasattr(X, "shape") else len(X)
        n_bytes = math.ceil(len(self.models) / 8)
        packed = np.zeros((n_rows, n_bytes), np.uint8)
        if n_rows == 0:  # A Dask partition may be empty, and estimators refuse that.
            return packed
        for byte in range(n_bytes):
            eight = slice(8 * byte, 8 * byte + 8)
            bits = [
                self._predict(f"The predictor {name}", model, X, n_rows)
                for name, model in zip(self.names[eight], self.models[eight], strict=True)
            ]
            packed[:, byte] = np.packbits(bits, axis=0)[0]
        return packed

    def _predict(self, name: str, model: Any, X: TableLike, n_rows: int) -> Bools:
        try:
            output = getattr(model, "predict", model)(_protected(X))
        except Exception as error:
            error.add_note(f"{name} raised this.")
            raise
        values = as_array(name, output)
        if values.shape not in ((n_rows,), (n_rows, 1)):
            raise ValueError(
                f"{name} returned shape {values.shape} for {n_rows} rows. It must return one "
                "label a row, and not probabilities."
            )
        check_same_order(name, pandas_index(output), pandas_index(X))
        return encode(self.classes, values.ravel(), name)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        # Plain pickle refuses lambdas, which are the commonest predictors.
        fields = tuple(vars(self).values())
        return _restore, (cloudpickle.dumps(fields),)


def _restore(state: bytes) -> _Models:
    return _Models(*cloudpickle.loads(state))


def _protected(X: TableLike) -> TableLike:
    """Return rows through which a predictor cannot change the caller's."""
    if isinstance(X, np.ndarray) and not np.ma.isMaskedArray(X):
        return frozen(X.view())
    if pandas_index(X) is not None:
        import pandas as pd

        # From pandas 3 on, a shallow copy is itself copied when it is written to.
        return X.copy(deep=pd.__version__.startswith("2."))
    return _private_copy(X)


def _private_copy(original: Any) -> Any:
    with suppress(TypeError):  # What holds a lock or a connection cannot be copied.
        return deepcopy(original)
    return original


def _default_names(models: tuple[Any, ...]) -> list[str]:
    """Name each model by its function or its type, with its position if another shares that."""
    names = [getattr(model, "__name__", type(model).__name__).strip("<>") for model in models]
    uses = Counter(names)
    return [f"{name}[{j}]" if uses[name] > 1 else name for j, name in enumerate(names)]
