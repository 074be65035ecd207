"""The group of each row, such as the site or the annotator that labelled it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from bayesnoise._base.types import Ints, LabelsLike
from bayesnoise._inputs.cells import as_array, is_dask
from bayesnoise._inputs.markers import is_gap

if TYPE_CHECKING:
    import pandas as pd


def read_row_groups(groups: LabelsLike, n_rows: int) -> tuple[pd.Index, Ints]:
    """Return the groups' names in sorted order, and the place of each row's group among them."""
    import pandas as pd

    if is_dask(groups):
        raise TypeError(
            "groups is a Dask collection, whose rows may not come in the order of the labels. "
            "Compute the frame first, and take X, y and groups from the result."
        )
    values = as_array("groups", groups)
    if values.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"groups must hold one value for each of the {n_rows:,} rows, as frame['site'] does, "
            f"but has shape {values.shape}."
        )
    places, names = pd.factorize(values.ravel(), sort=True)
    if places.min() < 0 or any(map(is_gap, names)):
        raise ValueError(
            "groups has a missing value (NaN, None or blank). Give such rows a group of their own."
        )
    return pd.Index(names, name="group", tupleize_cols=False), places
