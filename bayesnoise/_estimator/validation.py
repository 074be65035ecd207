"""Reading X and y as the rest of the library does, with the errors that scikit-learn expects."""

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from bayesnoise._inputs.cells import as_array, is_dask, is_frame, is_sparse
from bayesnoise._inputs.frames import as_matrix
from bayesnoise._inputs.labels import Labels


def read_rows(X: Any) -> Any:
    """Return a frame as it is, and anything else as a matrix whose rows can be indexed."""
    if is_frame(X) or is_dask(X):
        return X
    matrix = as_matrix(X) if is_sparse(X) else as_array("X", X)
    return check_array(matrix, dtype=None, ensure_all_finite=False, input_name="X")


def read_labels(y: Any, X: Any) -> Labels:
    """Read two classes of labels."""
    if y is None:
        raise ValueError("NoisyLabelClassifier requires y to be passed, but the target y is None.")
    values = as_array("y", y)
    if values.shape[1:] == (1,):
        column_or_1d(values, warn=True)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError("y holds infinity, which is not a label. Drop those rows.")
    try:
        return Labels.read(y, X)
    except ValueError as error:
        if "two classes" not in str(error):
            raise
        continuous = values.dtype.kind == "f" and (values % 1).any()
        kind = " The target looks continuous." if continuous else ""
        raise ValueError(f"Only binary classification is supported.{kind} {error}") from None


def read_random_state(random_state: Any) -> np.random.Generator:
    """Return a generator from a seed, a generator or a legacy `RandomState`."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"random_state must be None, a seed from 0 up or a generator; got {random_state!r}."
        ) from error
