"""Reading X and y as the rest of the library does, with the errors that scikit-learn expects."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_array, column_or_1d

from bayesnoise._base.checks import some
from bayesnoise._base.types import LabelsLike, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._estimator.training import Targets
from bayesnoise._inputs.cells import as_array, factorise, is_dask, is_frame, is_sparse
from bayesnoise._inputs.frames import as_matrix, column_names
from bayesnoise._inputs.labels import Labels, _check_pairing, label_vector
from bayesnoise._real_labels.inputs import read_labels

_MOST_CLASSES = 1_000


def read_rows(X: TableLike) -> TableLike:
    """Return a frame as it is, and anything else as a matrix whose rows can be indexed."""
    if is_frame(X) or is_dask(X):
        return X
    matrix = as_matrix(X) if is_sparse(X) else as_array("X", X)
    return check_array(matrix, dtype=None, ensure_all_finite=False, input_name="X")


def read_targets(y: LabelsLike, X: TableLike) -> Targets:
    """Read labels of any number of classes, and check that they pair with the rows of `X`."""
    if y is None:
        raise ValueError("NoisyLabelClassifier requires y to be passed, but the target y is None.")
    values = as_array("y", y)
    if values.shape[1:] == (1,):
        column_or_1d(values, warn=True)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError("y holds infinity, which is not a label. Drop those rows.")
    found = [label for label in factorise("y", label_vector(values))[0] if label is not None]
    # A third spelling of two labels is a slip, and is refused as the rest of the library does.
    if len({str(label).strip().casefold() for label in found}) <= 2:
        labels = Labels.read(y, X)
        return Targets(labels.classes, labels.bits.astype(np.intp))
    if any(isinstance(label, float) and not label.is_integer() for label in found):
        raise ValueError(
            f"Unknown label type: y looks continuous, with the values {some(found)}. Give classes "
            "as strings or whole numbers."
        )
    if len(found) > _MOST_CLASSES:
        raise ValueError(
            f"y has {len(found):,} classes, past the limit of {_MOST_CLASSES:,}. Merge some."
        )
    _check_pairing(X, y, len(values), None)
    return Targets(*read_labels(y))


def warn_about_names(X: TableLike, estimator: Any) -> None:
    """Warn in scikit-learn's words if only one of the fit and `X` has column names."""
    names, title = column_names(X), type(estimator).__name__
    fitted_with_names = hasattr(estimator, "feature_names_in_")
    if fitted_with_names and names is None:
        cause = f"X does not have valid feature names, but {title} was fitted with feature names"
    elif not fitted_with_names and names and all(isinstance(name, str) for name in names):
        cause = f"X has feature names, but {title} was fitted without feature names"
    else:
        return
    warn(f"{cause}, so columns are matched by position. Pass X in the same form as to fit.")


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
