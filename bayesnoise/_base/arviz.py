"""The one way in which draws leave the library: as ArviZ data, in a numbered format.

ArviZ 1 keeps its groups in an `xarray.DataTree`, and ArviZ 0.23 in an `InferenceData`. Everywhere
else in the library they are a dict of `xarray.Dataset`, so only this module knows the difference.
"""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import arviz as az
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.version import VERSION

# Raised whenever a group, a variable or an attribute changes. Files of every format keep opening.
FORMAT = 3

# These groups hold data. All others hold draws, and so start with the dimensions chain and draw.
_DATA_GROUPS = ("observed_data", "constant_data")
_PARAMETER_GROUPS = ("posterior", "prior")


def export(
    groups: Mapping[str, Mapping[str, ArrayLike]],
    *,
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, ArrayLike] | None = None,
    attrs: Mapping[str, Any],
) -> Any:
    """Return arrays as the data of the installed ArviZ, ready for ``to_netcdf``.

    Parameters
    ----------
    groups : mapping
        For each of ArviZ's groups, its arrays by name. They are not copied. Outside
        ``observed_data`` and ``constant_data``, their first two axes are chain and draw.
    dims : mapping
        For each variable that is not a scalar, its dimensions after chain and draw.
    coords : mapping, optional
        The labels along a dimension, of any type. The default is 0, 1, 2, ...
    attrs : mapping
        Facts to record in every group, beside the library's name, version and format.
    """
    return pack(assemble(groups, dims=dims, coords=coords, attrs=attrs))


def assemble(
    groups: Mapping[str, Mapping[str, ArrayLike]],
    *,
    dims: Mapping[str, Sequence[str]],
    coords: Mapping[str, ArrayLike] | None = None,
    attrs: Mapping[str, Any],
) -> dict[str, xr.Dataset]:
    """Return the groups of `export`, for a caller that has more to add before it calls `pack`."""
    labels = {dim: _coordinate(values) for dim, values in (coords or {}).items()}
    facts = {
        **attrs,
        "inference_library": "bayesnoise",
        "inference_library_version": VERSION,
        "bayesnoise_format": FORMAT,
    }
    return {
        name: plain_attributes(_dataset(name, arrays, dims, labels).assign_attrs(facts))
        for name, arrays in groups.items()
    }


def pack(groups: dict[str, xr.Dataset]) -> Any:
    """Return the groups in the container of the installed ArviZ."""
    if az.__version__.startswith("0."):
        return az.InferenceData(**groups)
    tree = xr.DataTree()  # Its constructors would copy each group again.
    tree.children = {name: xr.DataTree(group) for name, group in groups.items()}
    return tree


def unpack(data: Any) -> dict[str, xr.Dataset]:
    """Return the groups of either container."""
    if isinstance(data, xr.DataTree):
        return {name: node.to_dataset() for name, node in data.children.items()}
    return {name: data[name] for name in data.groups()}


def plain_attributes(group: xr.Dataset) -> xr.Dataset:
    """Turn the attributes that netCDF refuses, such as None, booleans and dicts, into text."""
    refused = {
        name: str(value)
        for name, value in group.attrs.items()
        if isinstance(value, bool) or not isinstance(value, Real | list | np.ndarray)
    }
    return group.assign_attrs(refused)


def _dataset(
    group: str,
    arrays: Mapping[str, ArrayLike],
    dims: Mapping[str, Sequence[str]],
    labels: Mapping[str, NDArray[Any]],
) -> xr.Dataset:
    """Return one group, with a coordinate for each dimension that it uses."""
    leading = () if group in _DATA_GROUPS else ("chain", "draw")
    variables = {}
    sizes: dict[str, int] = {}
    for name, array in arrays.items():
        values = np.asarray(array)
        if group in _PARAMETER_GROUPS and values.dtype.kind in "iu" and np.ptp(values) == 0:
            # ArviZ's trace and rank plots raise on a constant integer, but not on a constant float.
            values = values.astype(float)
        axes = (*leading, *dims.get(name, ()))
        variables[name] = (axes, values)
        sizes.update(zip(axes, values.shape, strict=True))
    coords = {dim: labels.get(dim, np.arange(size)) for dim, size in sizes.items()}
    return xr.Dataset(variables, coords)


def _coordinate(labels: ArrayLike) -> NDArray[Any]:
    """Return numbers as they are, and else text: netCDF stores no booleans or Python objects."""
    values = np.asarray(labels)
    if values.dtype.kind in "iuf":
        return values
    return np.array([str(label) for label in values])
