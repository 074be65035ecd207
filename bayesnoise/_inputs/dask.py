"""Dask collections, read piece by piece in one row order.

After a merge or a shuffle, each partition of a Dask frame holds the same rows whenever it is
computed, but in the order in which they happened to arrive. So X and y are first read in a single
computation, which notes a hash of each row of X. Later passes use the hashes to put each partition
back in that order. Rows with one hash are equal, so it does not matter which of them goes where.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import LabelsLike, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import is_dask

Delayed: TypeAlias = Any
Hashes: TypeAlias = NDArray[np.uint64]

_UNORDERED = "come in another order each time Dask computes them, as after a merge or a shuffle, so"
_TRIALS = 4
# Words in the names of Dask's tasks. A barrier waits for a shuffle to end.
_SHUFFLE, _SORT = "barrier", "sort"
_MOVES_ROWS = re.compile(r"(?:shuffle|join|p2p)-[0-9a-f]{32}")
_PAIR_THEM = "Pass X and y as columns of one Dask frame, or .persist() it before taking them."
_APART = f"Dask shuffles X or y without the other, so their rows may not pair up. {_PAIR_THEM}"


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


@dataclass(frozen=True, eq=False)
class RowOrder:
    """The row hashes and the index of each partition of one Dask frame, as first read."""

    token: str
    partitions: tuple[tuple[Hashes, Any], ...]

    @property
    def index(self) -> Any:
        """The index of all the rows."""
        first, *others = (index for _, index in self.partitions)
        return first.append(others)

    def describes(self, X: TableLike) -> bool:
        """Return whether `X` is the frame that was read."""
        return is_dask_frame(X) and import_dask().base.tokenize(X) == self.token


def read_together(X: TableLike, y: LabelsLike) -> tuple[RowOrder, LabelsLike]:
    """Compute the Dask series `y`, and note the order of the Dask frame `X` that goes with it."""
    import pandas as pd

    dask = import_dask()
    # Optimising would give X and y a shuffle each. As they stand, their graphs share one.
    rows = [dask.delayed(_identify)(piece) for piece in X.to_delayed(optimize_graph=False)]
    partitions, labels = dask.delayed([rows, y.to_delayed(optimize_graph=False)]).compute()
    filled = [piece for piece in labels if len(piece)]  # An empty piece may have another dtype.
    order, read = RowOrder(dask.base.tokenize(X), tuple(partitions)), pd.concat(filled or labels)
    # A merge numbers its rows afresh. Only an index that names them shows that two frames pair up.
    if _moves(X) != _moves(y) and not (_names_rows(read.index) and _names_rows(order.index)):
        warn(_APART)
    return order, read


def check_ordered(X: TableLike, y: LabelsLike) -> None:
    """Refuse rows and labels that must be paired by position, but have no fixed positions."""
    for name, values in (("X", X), ("y", y)):
        if not _keeps_order(values):
            raise ValueError(
                f"The rows of {name} {_UNORDERED} X and y cannot be paired. {_PAIR_THEM}"
            )
    # One computation can repeat its order, and still differ from that which gave the other side.
    shuffled = [values for values in (X, y) if _has_task(values, _SHUFFLE)]
    if len(shuffled) == 2 or any(not _has_task(values, _SORT) for values in shuffled):
        warn(_APART)


def warn_if_unordered(X: TableLike, order: RowOrder | None) -> None:
    """Warn if predictions for `X` will come in an order that the caller cannot know."""
    if not (order and order.describes(X)) and not _keeps_order(X):
        warn(
            f"The rows of X {_UNORDERED} the results cannot be matched to rows. Call .persist() "
            "on the frame first."
        )


def row_pieces(X: TableLike, order: RowOrder | None = None) -> list[Delayed]:
    """Return delayed pieces of `X` with whole rows, each of the type that `X` has in memory."""
    dask = import_dask()
    if order and order.describes(X):
        pieces = zip(X.to_delayed(optimize_graph=False), order.partitions, strict=True)
        return [dask.delayed(_restore)(piece, *partition) for piece, partition in pieces]
    if not hasattr(type(X), "chunks"):
        return list(X.to_delayed())
    array = dask_array(X)
    if array.numblocks[1:] != (1,) * (array.ndim - 1):
        # Whole rows, in pieces no larger than the caller's own chunks.
        height = max(1, int(np.prod(array.chunksize)) // int(np.prod(array.shape[1:])))
        array = array.rechunk((height, *array.shape[1:]))
    if isinstance(X, dask.array.Array):
        return list(array.to_delayed().ravel())
    return [dask.delayed(X.copy(data=array)[rows]) for rows in spans(array.chunks[0])]


def dask_array(X: TableLike) -> Any:
    """Return a Dask array, or the one in an xarray, with the sizes of its chunks known."""
    array = import_dask().array.asanyarray(X)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def spans(sizes: tuple[int, ...]) -> list[slice]:
    """Return the positions that consecutive pieces of these sizes take."""
    return [slice(*span) for span in pairwise(np.cumsum([0, *sizes]).tolist())]


def _has_task(X: TableLike, word: str) -> bool:
    """Return whether computing `X` takes a task with this word in its name."""
    return is_dask(X) and any(word in str(key) for key in X.__dask_graph__())


def _moves(X: TableLike) -> set[str]:
    """Return the names of the shuffles and joins that computing `X` takes."""
    return set(_MOVES_ROWS.findall(str(list(X.__dask_graph__()))))


def _names_rows(index: Any) -> bool:
    return index.is_unique and (any(index.names) or not index.is_monotonic_increasing)


def _keeps_order(X: TableLike) -> bool:
    """Return whether `X` is the same in several computations."""
    if not _has_task(X, _SHUFFLE):
        return True
    dask = import_dask()
    digests = [dask.delayed(dask.base.tokenize)(piece) for piece in row_pieces(X)]
    first = dask.compute(*digests)
    return all(dask.compute(*digests) == first for _ in range(_TRIALS - 1))


def _identify(partition: Any) -> tuple[Hashes, Any]:
    from pandas.util import hash_pandas_object

    try:
        hashes = hash_pandas_object(partition, index=False)
    except TypeError:  # Cells such as lists have no hash, but their text has.
        hashes = hash_pandas_object(partition.map(repr), index=False)
    return hashes.to_numpy(), partition.index


def _restore(partition: Any, hashes: Hashes, index: Any) -> Any:
    """Put a partition's rows in the order of `hashes`."""
    found, _ = _identify(partition)
    if np.array_equal(found, hashes):
        return partition
    if not np.array_equal(np.sort(found), np.sort(hashes)):
        raise ValueError(
            "The Dask frame X has changed since it was first read: a partition holds other rows. "
            "Tally it again, after calling .persist() on the frame if it is random."
        )
    positions = np.empty(len(found), np.intp)
    positions[np.argsort(hashes)] = np.argsort(found)
    return partition.take(positions).set_axis(index)
