"""When the rows of a Dask collection have positions that can be trusted.

A merge, a sort or a shuffle deals the rows out to new partitions. Their order then depends on the
scheduler, on the optimiser and on chance, so it can differ from the order that the user once saw.
Rows are therefore paired by position in three cases only:

1. The collection has no *exchange*: no step in which two partitions both draw on the same two
   partitions of an earlier step, as in a shuffle, or both join the same small frame. Reading
   files, choosing columns, filtering and repartitioning have none. This is read from the shape of
   the task graph, which Dask's collection protocol makes public, and never from the tasks' names.
2. It is a frame with known divisions and a strictly increasing index, which fixes the order.
3. All the inputs are frames with the same exchanges, as the columns of one frame are. One
   computation then gives all of them one order.

Anything else is refused. In the third case, a later pass over X could bring each partition's rows
in another order. So the first pass notes a hash of each row, by which later passes restore the
order. Rows with one hash are equal, so it does not matter which of them goes where.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import pairwise
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import LabelsLike, TableLike
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.cells import is_dask
from bayesnoise._inputs.dask import (
    Delayed,
    import_dask,
    is_dask_frame,
    join_partitions,
    shared_partitions,
    whole_rows,
)

Hashes: TypeAlias = NDArray[np.uint64]
# Dask's key for a partition: the step that makes it, and its number.
Partition: TypeAlias = tuple[Hashable, int]

_UNORDERED = (
    "may come in another order each time Dask computes them, as after a merge, a sort or a shuffle"
)


def check_pairable(inputs: dict[str, Any]) -> None:
    """Refuse named inputs, to be computed together, whose rows may not pair up by position."""
    if all(map(is_dask_frame, inputs.values())):
        first, *others = map(_exchanges, inputs.values())
        if all(exchanges == first for exchanges in others):
            return
    together = " and ".join(inputs)
    remedy = (
        f"Pass {together} as columns of one Dask frame, or .persist() that frame before taking "
        "them from it."
    )
    for name, rows in inputs.items():
        check_fixed_order(name, rows, together, remedy)


def check_fixed_order(name: str, rows: TableLike, together: str, remedy: str) -> None:
    """Refuse rows that have no positions of their own."""
    if not _has_fixed_order(rows):
        raise ValueError(
            f"The rows of {name} {_UNORDERED}, so {together} cannot be paired. {remedy}"
        )


def warn_if_unordered(X: TableLike, order: RowOrder | None) -> None:
    """Warn if predictions for `X` will come in an order that the caller cannot know."""
    is_training_frame = order is not None and order.describes(X)
    if not is_training_frame and not _has_fixed_order(X):
        warn(
            f"The rows of X {_UNORDERED}, so the results cannot be matched to rows. Call "
            ".persist() on the frame first."
        )


def _has_fixed_order(rows: TableLike) -> bool:
    if not is_dask(rows) or not _exchanges(rows):
        return True
    if not (is_dask_frame(rows) and rows.known_divisions):
        return False
    index = rows.index.compute()
    return bool(index.is_monotonic_increasing and index.is_unique)


def _exchanges(collection: TableLike) -> set[Hashable]:
    """Return the steps in which two partitions draw on the same earlier partitions."""
    dependencies, _ = import_dask().core.get_deps(_frame_tasks(collection))
    partitions = set(filter(_is_partition, dependencies))
    sizes = Counter(step for step, _ in partitions)
    lone = {(step, number) for step, number in partitions if sizes[step] == 1}

    # The nearest partitions behind each task, looking through the tasks that are not partitions.
    behind: dict[Hashable, set[Partition]] = {}
    sources_used: dict[Hashable, set[Hashable]] = defaultdict(set)
    exchanges = set()
    for task in TopologicalSorter(dependencies).static_order():
        step = task[0] if task in partitions else None
        if step in exchanges:
            continue  # A shuffle of n partitions has n^2 links, and two partitions show it.
        behind[task] = set()
        for earlier in dependencies.get(task, ()):
            behind[task] |= {earlier} if earlier in partitions else behind[earlier]
        if step is not None and len(behind[task]) > 1:
            sources = _neighbours(behind[task]) | (behind[task] & lone)
            if sources & sources_used[step]:
                exchanges.add(step)
            sources_used[step] |= sources
    return exchanges


def _frame_tasks(collection: TableLike) -> dict[Any, Any]:
    """Return the part of a collection's graph that may handle frames.

    Operations on arrays keep each cell's position. But an array may start from a frame, as
    ``frame.values`` does, and the frame's tasks are then in a layer that depends on no other.
    """
    graph = collection.__dask_graph__()
    if is_dask_frame(collection) or not hasattr(graph, "layers"):
        return dict(graph)
    first_layers = [layer for name, layer in graph.layers.items() if not graph.dependencies[name]]
    return {key: task for layer in first_layers for key, task in layer.items()}


def _is_partition(key: Hashable) -> bool:
    return isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], Integral)


def _neighbours(partitions: set[Partition]) -> set[Hashable]:
    """Pair each of these partitions with the next of them from the same step."""
    ordered = sorted(partitions, key=lambda key: (str(key[0]), key[1]))
    return {(one, other) for one, other in pairwise(ordered) if one[0] == other[0]}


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
    dask = import_dask()
    identities = [dask.delayed(_identify)(piece) for piece in shared_partitions(X)]
    partitions, labels = dask.delayed([identities, shared_partitions(y)]).compute()
    order = RowOrder(dask.base.tokenize(X), tuple(partitions))
    return order, join_partitions(labels)


def row_pieces(X: TableLike, order: RowOrder | None) -> list[Delayed]:
    """Return delayed pieces of `X` with whole rows, in the noted order if there is one for `X`."""
    if order is None or not order.describes(X):
        return whole_rows(X)
    restore = import_dask().delayed(_restore)
    pieces = zip(shared_partitions(X), order.partitions, strict=True)
    return [restore(piece, hashes, index) for piece, (hashes, index) in pieces]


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
