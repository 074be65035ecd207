"""Dask collections, cut into delayed pieces or brought into memory."""

from __future__ import annotations

from itertools import pairwise
from math import prod
from typing import Any, TypeAlias

import numpy as np

from bayesnoise._base.types import TableLike
from bayesnoise._inputs.cells import is_dask

Delayed: TypeAlias = Any


def import_dask() -> Any:
    """Import Dask with its arrays, or say how to install them."""
    try:
        import dask
        import dask.array
    except ImportError as error:
        raise ImportError(
            'Dask input needs the dask extra. In a clone of bayesnoise, run: pip install ".[dask]"'
        ) from error
    return dask


def is_dask_frame(X: TableLike) -> bool:
    """Return whether `X` is a Dask frame or series."""
    return is_dask(X) and hasattr(type(X), "index")


def shared_partitions(frame: TableLike) -> list[Delayed]:
    """Return a frame's partitions, with the tasks that it shares with other frames still shared.

    Optimising would give two columns of one merged frame a shuffle each, and so an order each.
    """
    return list(frame.to_delayed(optimize_graph=False))


def join_partitions(partitions: list[Any]) -> Any:
    """Return computed partitions as one pandas object."""
    import pandas as pd

    filled = [piece for piece in partitions if len(piece)]  # An empty one may have another dtype.
    return pd.concat(filled or partitions)


def compute_in_one_pass(collections: dict[str, Any]) -> dict[str, Any]:
    """Compute Dask collections, running a shuffle that frames share only once."""
    frames = {name: each for name, each in collections.items() if is_dask_frame(each)}
    computed = {name: each.compute() for name, each in collections.items() if name not in frames}
    lazy = import_dask().delayed([shared_partitions(frame) for frame in frames.values()])
    for name, partitions in zip(frames, lazy.compute(), strict=True):
        computed[name] = join_partitions(partitions)
    return computed


def whole_rows(X: TableLike) -> list[Delayed]:
    """Return delayed pieces of `X` with whole rows, each of the type that `X` has in memory."""
    dask = import_dask()
    if not hasattr(type(X), "chunks"):
        return list(X.to_delayed())
    array = dask_array(X)
    row_shape = array.shape[1:]
    if prod(array.numblocks[1:]) > 1:
        # The pieces are no larger than the caller's own chunks.
        height = max(1, prod(array.chunksize) // prod(row_shape))
        array = array.rechunk((height, *row_shape))
    if isinstance(X, dask.array.Array):
        return list(array.to_delayed().ravel())
    labelled = X.copy(data=array)  # An xarray's pieces keep their coordinates.
    return [dask.delayed(labelled[rows]) for rows in spans(array.chunks[0])]


def dask_array(X: TableLike) -> Any:
    """Return a Dask array, or the one in an xarray, with the sizes of its chunks known."""
    array = import_dask().array.asanyarray(X)
    if np.isnan(array.shape).any():
        return array.copy().compute_chunk_sizes()
    return array


def spans(sizes: tuple[int, ...]) -> list[slice]:
    """Return the positions that consecutive pieces of these sizes take."""
    edges = np.cumsum([0, *sizes]).tolist()
    return [slice(start, stop) for start, stop in pairwise(edges)]
