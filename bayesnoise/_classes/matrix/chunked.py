"""Dask arrays and frames. Errors add over rows and votes over hypotheses, so chunks stay put."""

import zlib
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.matrix.storage import Predictions, Tile, View, changed_error
from bayesnoise._inputs.cells import is_frame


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


def row_chunks(X: Any) -> list[Any]:
    """Return delayed pieces of `X`, each with whole rows."""
    import_dask()
    if is_frame(X) or not hasattr(X, "chunks"):
        return list(X.to_delayed())
    if X.ndim > 1 and X.numblocks[1:] != (1,) * (X.ndim - 1):
        # Whole rows, in pieces no larger than the caller's own chunks.
        X = _with_known_chunks(X)
        height = max(1, int(np.prod(X.chunksize)) // int(np.prod(X.shape[1:])))
        X = X.rechunk((height, *X.shape[1:]))
    return list(X.to_delayed().ravel())


class Chunked(Predictions):
    """A Dask matrix. Once its errors are counted, later passes check that it is unchanged."""

    def __init__(self, X: Any, classes: NDArray[Any]) -> None:
        import_dask()
        array = _with_known_chunks(X if hasattr(X, "chunks") else X.to_dask_array(lengths=True))
        if array.ndim > 2:
            raise ValueError(f"X must have rows and columns, but has shape {array.shape}.")
        self._array = array[:, None] if array.ndim == 1 else array
        self._classes, self.shape = classes, self._array.shape
        self._checksums: dict[tuple[int, int], int] = {}

    def block(self, rows: slice, columns: slice) -> Bools:
        """Gather some predictions."""
        return View(self._array[rows, columns].compute(), self._classes).block(_ALL, _ALL)

    def errors(self, bits: Bools) -> Ints:
        """Count each hypothesis's disagreements with `bits`. The first count fixes checksums."""
        counts = np.zeros(self.shape[1], np.int64)
        for (_, columns), part in self._map(View.errors, bits, axis=0, record=True):
            counts[columns] += part
        return counts

    def column(self, index: int) -> Bools:
        """Return one hypothesis's predictions."""
        weights = np.zeros((1, self.shape[1]))
        weights[0, index] = 1
        return self.mass(weights)[0, :, 1] > 0

    def mass(self, weights: Floats) -> Floats:
        """Add up the weight behind each label on each row."""
        mass = np.zeros((len(weights), len(self), 2))
        for (rows, _), part in self._map(View.mass, weights, axis=1):
            mass[:, rows] += part
        return mass

    def _map(
        self,
        method: Callable[[View, Any], Any],
        argument: NDArray[Any],
        *,
        axis: int,
        record: bool = False,
    ) -> list[tuple[Tile, Any]]:
        """Call `method` on each chunk, with the part of `argument` that lies along its `axis`."""
        dask = import_dask()
        spans = [
            [slice(*span) for span in pairwise(np.cumsum([0, *sizes]).tolist())]
            for sizes in self._array.chunks
        ]
        # Each part enters the graph once, however many chunks share it.
        parts = [dask.delayed(argument[..., span], pure=False) for span in spans[axis]]
        checked, tasks, places = record or bool(self._checksums), [], []
        for (i, j), chunk in np.ndenumerate(self._array.to_delayed()):
            tile, part = (spans[0][i], spans[1][j]), parts[(i, j)[axis]]
            tasks.append(dask.delayed(_visit)(method, chunk, self._classes, part, checked))
            places.append(((i, j), tile))
        results = []
        for (place, tile), (part, checksum) in zip(places, dask.compute(*tasks), strict=True):
            if checked and self._checksums.setdefault(place, checksum) != checksum:
                raise changed_error()
            results.append((tile, part))
        return results


_ALL = slice(None)


def _visit(
    method: Callable[[View, Any], Any],
    chunk: Any,
    classes: NDArray[Any],
    argument: Any,
    checked: bool,
) -> tuple[Any, int]:
    bits = View(np.asarray(chunk), classes).block(_ALL, _ALL)
    return method(View(bits, classes), argument), zlib.crc32(np.packbits(bits)) if checked else 0


def _with_known_chunks(array: Any) -> Any:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array
