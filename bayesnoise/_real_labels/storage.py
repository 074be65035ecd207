"""The netCDF file that `save` writes and `load` reads.

Each array of numbers is a variable. All else is JSON, in the variable ``header``: the settings, and
the classes and names, whose types netCDF lacks. The attributes are ``bayesnoise_format``,
``bayesnoise_result``, which names the result's class, and a ``sha256`` of the variables. HDF5 does
not notice damaged data, which could otherwise change a check in silence.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesnoise._base.numerics import frozen
from bayesnoise._base.version import FORMAT, VERSION
from bayesnoise._real_labels import names

_ENGINE = "h5netcdf"


def write(path: str | os.PathLike[str], kind: str, contents: Mapping[str, Any]) -> None:
    """Store arrays, indexes and JSON's own values by name, replacing any file in one step."""
    dataset = _as_dataset(contents)
    dataset.attrs = {
        "bayesnoise_format": FORMAT,
        "bayesnoise_result": kind,
        "inference_library_version": VERSION,
        "sha256": _digest(dataset),
    }
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
    # A rename is atomic only within one file system, so the draft lies beside its target.
    with TemporaryDirectory(prefix=".saving-", dir=target.parent) as folder:
        draft = Path(folder) / "draft.nc"
        dataset.to_netcdf(draft, engine=_ENGINE)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)


def read(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """Return the kind and the contents that `write` was given."""
    with Path(path).expanduser().open("rb") as file:
        try:
            with xr.open_datatree(file, engine=_ENGINE, decode_cf=False) as tree:
                groups = list(tree.children)
                dataset = tree.to_dataset().load()
        except Exception as error:  # HDF5 reports damage by errors of many types.
            raise ValueError(_damaged(path)) from error

    if "bayesnoise_result" not in dataset.attrs:
        if groups:
            raise ValueError(
                f"{path} is an ArviZ export, which holds draws but not a result's inputs. Open it "
                "with arviz.from_netcdf. To resume a result, write it with result.save(path)."
            )
        raise ValueError(f"{path} is a netCDF file, but not one that result.save(path) wrote.")
    if int(dataset.attrs.get("bayesnoise_format", 0)) > FORMAT:
        raise ValueError(
            f"{path} has the format {dataset.attrs['bayesnoise_format']}, which is newer than the "
            f"format {FORMAT} that bayesnoise {VERSION} reads. Upgrade bayesnoise."
        )
    if dataset.attrs.get("sha256") != _digest(dataset):
        raise ValueError(_damaged(path))
    return dataset.attrs["bayesnoise_result"], _as_contents(dataset)


def _damaged(path: str | os.PathLike[str]) -> str:
    return f"{path} is damaged, or is not a netCDF file that result.save(path) wrote. Use a backup."


def _as_dataset(contents: Mapping[str, Any]) -> xr.Dataset:
    arrays = {}
    header: dict[str, dict[str, Any]] = {"names": {}, "settings": {}}
    for key, value in contents.items():
        if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
            arrays[key] = value
        elif isinstance(value, np.ndarray | pd.Index):
            header["names"][key] = names.encode(value)
            # A file that could not be loaded must not replace one that can.
            names.decode(header["names"][key])
        else:
            header["settings"][key] = value
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    variables = {
        key: ([f"{key}_{axis}" for axis in range(array.ndim)], array)
        for key, array in arrays.items()
    }
    return xr.Dataset(variables)


def _as_contents(dataset: xr.Dataset) -> dict[str, Any]:
    arrays = {str(key): frozen(variable.to_numpy()) for key, variable in dataset.items()}
    header = json.loads(arrays.pop("header").tobytes())
    decoded = {key: names.decode(plain) for key, plain in header["names"].items()}
    return arrays | decoded | header["settings"]


def _digest(dataset: xr.Dataset) -> str:
    digest = hashlib.sha256()
    for key in sorted(map(str, dataset.data_vars)):
        array = dataset[key].to_numpy()
        digest.update(f"{key} {array.dtype.name} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")))
    return digest.hexdigest()
