"""The draws of `consensus` for ArviZ. Group and variable names are public."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from bayesnoise._base.arviz import pack
from bayesnoise._base.types import Floats
from bayesnoise._base.version import VERSION
from bayesnoise._real_labels.annotators.annotations import Annotations
from bayesnoise._real_labels.inputs import Checks

# Each variable's group, and its dimensions after chain and draw.
_VARIABLES = {
    "accuracy": ("posterior", ["annotator"]),
    "class_share": ("posterior", ["true"]),
    "dependence": ("posterior", []),
    "uninformative": ("posterior", []),
    "class_size": ("sample_stats", ["true"]),
    "agreements": ("sample_stats", []),
}


def to_arviz(data: Annotations, checks: Checks, draws: dict[str, Floats], rule: str) -> Any:
    """Return the groups ``posterior`` and ``observed_data``, and a sampler's ``sample_stats``."""
    chains, length = draws["accuracy"].shape[:2]
    coords = {
        "chain": np.arange(chains),
        "draw": np.arange(length),
        "annotator": _coordinate(data.names),
        "true": _coordinate(pd.Index(data.classes)),
    }
    facts = {"inference_library": "bayesnoise", "inference_library_version": VERSION, "rule": rule}
    groups: dict[str, xr.Dataset] = {}
    for name, values in draws.items():
        group, dims = _VARIABLES[name]
        axes = [(dim, coords[dim]) for dim in ("chain", "draw", *dims)]
        groups.setdefault(group, xr.Dataset(attrs=facts))[name] = xr.DataArray(values.copy(), axes)

    observed = {
        "row": ("given", data.row),
        "annotator": ("given", data.annotator),
        "label": ("given", data.label),
    }
    if len(checks):
        observed |= {"checked_row": ("check", checks.rows), "true_label": ("check", checks.truth)}
    return pack({**groups, "observed_data": xr.Dataset(observed).copy(deep=True)})


def _coordinate(names: pd.Index) -> NDArray[Any]:
    """Return numbers as they are, and else text: netCDF stores no booleans or Python objects."""
    values = names.to_numpy()
    return values if values.dtype.kind in "iuf" else np.array([str(name) for name in names])
