"""The one difference between the supported ArviZ versions that the library has to know.

ArviZ 1 keeps its groups in an `xarray.DataTree`, and ArviZ 0.23 in an `InferenceData`. Everywhere
else in the library they are a dict of `xarray.Dataset`.
"""

from typing import Any

import arviz as az
import xarray as xr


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
