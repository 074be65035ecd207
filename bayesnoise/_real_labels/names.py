"""Classes and the names of rows, annotators and models, as plain data that JSON holds exactly."""

from __future__ import annotations

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Names: TypeAlias = "pd.Index | NDArray[Any]"


def _ends(interval: pd.Interval) -> list[Any]:
    return [_encode_one(interval.left), _encode_one(interval.right), interval.closed]


# Each type that JSON lacks, with its way there and back. A subclass comes before its base.
_TYPES: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "NA": (type(pd.NA), str, lambda _: pd.NA),
    "timestamp": (dt.datetime | np.datetime64, str, pd.Timestamp),
    "date": (dt.date, str, dt.date.fromisoformat),
    "time": (dt.time, str, dt.time.fromisoformat),
    "duration": (dt.timedelta | np.timedelta64, lambda v: str(pd.Timedelta(v)), pd.Timedelta),
    "period": (pd.Period, lambda v: [str(v), v.freqstr], lambda v: pd.Period(*v)),
    "interval": (pd.Interval, _ends, lambda v: pd.Interval(*map(_decode_one, v))),
    "tuple": (tuple, lambda v: list(map(_encode_one, v)), lambda v: tuple(map(_decode_one, v))),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "path": (PurePath, str, Path),
}


def encode(names: Names) -> dict[str, Any]:
    """Return an index or a vector as dicts and lists of JSON's own types."""
    if isinstance(names, np.ndarray):
        return {"form": "array", "dtype": names.dtype.str, "values": _encode_all(names)}
    if isinstance(names, pd.MultiIndex):
        levels = [names.get_level_values(level) for level in range(names.nlevels)]
        return {"form": "levels", "levels": [encode(level) for level in levels]}
    title = _encode_one(names.name)
    if isinstance(names, pd.RangeIndex):
        return {"form": "range", "name": title, "range": [names.start, names.stop, names.step]}
    if isinstance(names, pd.CategoricalIndex):
        return {
            "form": "categories",
            "name": title,
            "categories": encode(names.categories),
            "ordered": bool(names.ordered),
            "codes": names.codes.tolist(),
        }
    return {"form": "index", "name": title, "dtype": str(names.dtype), "values": _encode_all(names)}


def decode(plain: dict[str, Any]) -> Names:
    """Return what `encode` was given."""
    form = plain["form"]
    if form == "levels":
        return pd.MultiIndex.from_arrays([decode(level) for level in plain["levels"]])
    title = _decode_one(plain.get("name"))
    if form == "range":
        return pd.RangeIndex(*plain["range"], name=title)
    if form == "categories":
        categories = decode(plain["categories"])
        values = pd.Categorical.from_codes(plain["codes"], categories, plain["ordered"])
        return pd.CategoricalIndex(values, name=title)
    objects = np.fromiter(map(_decode_one, plain["values"]), object, len(plain["values"]))
    if form == "array":
        return objects.astype(plain["dtype"])
    return pd.Index(objects, dtype=plain["dtype"], name=title, tupleize_cols=False)


def _encode_all(names: Names) -> list[Any]:
    return [_encode_one(name) for name in names]


def _encode_one(name: Any) -> Any:
    if isinstance(name, np.generic) and name.dtype.kind not in "mM":
        name = name.item()
    if name is None or isinstance(name, str | int | float):
        return name
    for tag, (kind, to_plain, _) in _TYPES.items():
        if isinstance(name, kind):
            return {tag: to_plain(name)}
    raise TypeError(
        f"{name!r} is of the type {type(name).__name__}, which cannot be saved. Name the classes, "
        "the rows and the columns by text, numbers, dates or tuples of those."
    )


def _decode_one(plain: Any) -> Any:
    if not isinstance(plain, dict):
        return plain
    [(tag, value)] = plain.items()
    return _TYPES[tag][2](value)
