"""Reading X and y as the rest of the library does, with the errors that scikit-learn expects."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array, column_or_1d

from bayesnoise._base.checks import some
from bayesnoise._base.types import LabelsLike, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._estimator.groups import Groups
from bayesnoise._estimator.training import Targets, TrainingSet
from bayesnoise._inputs.cells import as_array, is_frame, is_sparse
from bayesnoise._inputs.classes import read_labels
from bayesnoise._inputs.frames import as_matrix, column_names
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.rows import check_pairing, row_index
from bayesnoise._inputs.table import read_table

# Every voter holds a score for each row and class, and the flip model a matrix of the classes.
_MOST_CLASSES = 1_000


def read_training_set(
    X: TableLike, y: LabelsLike, groups: LabelsLike | None, *, has_models: bool
) -> TrainingSet:
    """Read inputs that are in memory. The user's models may use text that the table leaves out."""
    rows = read_rows(X)
    targets = _read_targets(y)
    check_pairing(rows, y, len(targets.codes))
    table = read_table(rows, text_is_used=has_models)
    if len(table) < 2:
        raise ValueError("X has 1 sample, and scoring a row from the others needs at least two.")
    return TrainingSet(rows, table, targets, Groups.read(groups, rows, len(table)))


def read_rows(X: TableLike) -> TableLike:
    """Return a frame as it is, and anything else as a matrix whose rows can be indexed."""
    if is_frame(X):
        return X
    matrix = as_matrix(X) if is_sparse(X) else as_array("X", X)
    return check_array(matrix, dtype=None, ensure_all_finite=False, input_name="X")


def rows_have_names(index: pd.Index, y: LabelsLike) -> bool:
    """Return whether `index` holds names that the rows keep when a part of them is taken.

    An index of 0, 1, 2, ... on X alone does not count, since a pipeline's step may have made it.
    """
    return row_index(y) is not None or not index.equals(pd.RangeIndex(len(index)))


def warn_about_names(X: TableLike, estimator: Any) -> None:
    """Warn in scikit-learn's words if only one of the fit and `X` has column names."""
    names = column_names(X)
    title = type(estimator).__name__
    fitted_with_names = hasattr(estimator, "feature_names_in_")
    if fitted_with_names and names is None:
        cause = f"X does not have valid feature names, but {title} was fitted with feature names"
    elif not fitted_with_names and are_feature_names(names):
        cause = f"X has feature names, but {title} was fitted without feature names"
    else:
        return
    warn(f"{cause}, so columns are matched by position. Pass X in the same form as to fit.")


def are_feature_names(names: tuple[Any, ...] | None) -> bool:
    """Follow scikit-learn, which counts the columns' names only if all are strings."""
    return bool(names) and all(isinstance(name, str) for name in names or ())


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


def _read_targets(y: LabelsLike) -> Targets:
    """Read labels of any number of classes."""
    if y is None:
        raise ValueError("NoisyLabelClassifier requires y to be passed, but the target y is None.")
    values = as_array("y", y)
    if values.shape[1:] == (1,):
        column_or_1d(values, warn=True)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise ValueError("y holds infinity, which is not a label. Drop those rows.")

    classes, codes = read_labels(y)
    if len(classes) == 1:  # The binary reader knows when the other class can be named.
        labels = Labels.read(y)
        return Targets(labels.classes, labels.bits.astype(np.intp))
    has_fractions = classes.dtype.kind == "f" and (classes != classes.round()).any()
    if has_fractions and len(classes) > 2:
        raise ValueError(
            f"Unknown label type: y looks continuous, with the values {some(classes)}. Give "
            "classes as strings or whole numbers."
        )
    if len(classes) > _MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes):,} classes, past the limit of {_MOST_CLASSES:,}. Merge some."
        )
    return Targets(classes, codes)
