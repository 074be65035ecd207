"""Dask arrays and frames. Errors add over rows and votes over hypotheses, so chunks stay put."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._classes.matrix.storage import (
    NAME,
    Predictions,
    Tile,
    View,
    changed_error,
    read_matrix,
)
from bayesnoise._inputs.dask import dask_array, import_dask, is_dask_frame, spans
from bayesnoise._inputs.labels import encode
from bayesnoise._inputs.row_order import RowOrder, row_pieces


class Chunked(Predictions):
    """A Dask matrix. Once its errors are counted, later passes check that it is unchanged."""

    def __init__(self, X: TableLike, classes: NDArray[Any], order: RowOrder | None) -> None:
        dask = import_dask()
        if X.ndim > 2:
            raise ValueError(f"X must have rows and columns, but has shape {X.shape}.")
        if is_dask_frame(X):
            self._chunks = row_pieces(X, order)
            heights = dask.compute(*map(dask.delayed(len), self._chunks))
            widths = (len(X.columns) if X.ndim == 2 else 1,)
        else:
            array = dask_array(X)
            self._chunks = list(array.to_delayed().flat)
            heights = array.chunks[0]
            widths = array.chunks[1] if X.ndim == 2 else (1,)
        self.shape = (sum(heights), sum(widths))
        self._classes = classes
        self._spans = (spans(heights), spans(widths))  # By axis.
        self._checksums: list[int] | None = None

    def errors(self, bits: Bools) -> Ints:
        """Count each hypothesis's disagreements with `bits`. The first count fixes checksums."""
        counts = np.zeros(self.shape[1], np.int64)
        for (_, columns), part in self._map(View.errors, bits, axis=0, record=True):
            counts[columns] += part
        return counts

    def column(self, index: int) -> Bools:
        weights = np.zeros((1, self.shape[1]))
        weights[0, index] = 1
        return self.mass(weights)[0, :, 1] > 0

    def mass(self, weights: Floats) -> Floats:
        mass = np.zeros((len(weights), len(self), 2))
        for (rows, _), part in self._map(View.mass, weights, axis=1):
            mass[:, rows] += part
        return mass

    def scores(self, u: Floats) -> Floats:
        scores = np.zeros((len(u), self.shape[1]))
        for (_, columns), part in self._map(View.scores, u, axis=0, record=True):
            scores[:, columns] += part
        return scores

    def _map(
        self,
        method: Callable[[View, Any], Any],
        argument: NDArray[Any],
        *,
        axis: int,
        record: bool = False,
    ) -> list[tuple[Tile, Any]]:
        """Call `method` on each chunk, with the part of `argument` that lies along its `axis`.

        With `record`, the chunks' checksums are noted if they are not yet known.
        """
        dask = import_dask()
        rows, columns = self._spans
        # Each part enters the graph once, however many chunks share it.
        parts = [dask.delayed(argument[..., span], pure=False) for span in self._spans[axis]]
        checked = record or self._checksums is not None
        places = list(np.ndindex(len(rows), len(columns)))
        tasks = [
            dask.delayed(_visit)(method, chunk, self._classes, parts[place[axis]], checked)
            for place, chunk in zip(places, self._chunks, strict=True)
        ]
        results, checksums = zip(*dask.compute(*tasks), strict=True)
        if checked:
            self._check_unchanged(list(checksums))
        tiles = [(rows[i], columns[j]) for i, j in places]
        return list(zip(tiles, results, strict=True))

    def _check_unchanged(self, checksums: list[int]) -> None:
        if self._checksums is None:
            self._checksums = checksums
        elif checksums != self._checksums:
            raise changed_error()


def _visit(
    method: Callable[[View, Any], Any],
    chunk: TableLike,
    classes: NDArray[Any],
    argument: Any,
    checked: bool,
) -> tuple[Any, int]:
    """On a worker, return the result of `method` for one chunk, and the chunk's checksum."""
    bits = encode(classes, read_matrix(chunk, classes), NAME)
    result = method(View(bits, classes), argument)
    checksum = zlib.crc32(np.packbits(bits)) if checked else 0
    return result, checksum
