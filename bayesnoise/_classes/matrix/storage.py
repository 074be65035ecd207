"""A matrix of predictions, rows by hypotheses, visited one tile at a time.

A small matrix is copied as bits. A large one stays where it is, in memory or on disk, and a
checksum taken while counting its errors shows later whether the caller has changed it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.threads import run_tasks
from bayesnoise._base.types import Bools, Floats, Ints, TableLike
from bayesnoise._inputs.cells import is_frame, is_sparse
from bayesnoise._inputs.frames import as_matrix, check_dense_size, split_columns
from bayesnoise._inputs.labels import encode

NAME = "The prediction matrix X"
# Up to here NumPy counts in about the time that loading a compiled kernel would take.
MAX_COPIED_CELLS = 2**24

_TILE_CELLS = 2**18
_TASK_CELLS = 2**24
_LONGEST_LINE = 2**15

Tile = tuple[slice, slice]


def read_matrix(X: TableLike, classes: NDArray[Any]) -> NDArray[Any]:
    """Return predictions that are in memory as a matrix, without a copy if they are one."""
    if is_frame(X) and len(set(X.dtypes if hasattr(X, "dtypes") else X.schema.types)) > 1:
        # A common type would turn True into the label 1, so each column is read on its own.
        names, columns, _ = split_columns(X)
        named = zip(names or (), columns, strict=True)
        return np.column_stack([encode(classes, c.values, f"Column {n!r} of X") for n, c in named])
    if is_sparse(X) and X.ndim == 2:
        check_dense_size(X.shape, 1)
        compressed, bits = X.tocsr(), np.empty(X.shape, bool)
        for tile in tiles(X.shape, _TILE_CELLS):
            bits[tile] = encode(classes, compressed[tile].toarray(), NAME)
        return bits
    return as_matrix(X)


def tiles(shape: tuple[int, ...], cells: int) -> list[Tile]:
    """Cover a matrix with tiles of about `cells` cells, long in the second direction."""
    width = max(1, min(shape[1], _LONGEST_LINE))
    height = max(1, cells // width)
    return [
        (slice(i, i + height), slice(j, j + width))
        for i in range(0, shape[0], height)
        for j in range(0, shape[1], width)
    ]


def count_errors(block: Bools, bits: Bools) -> Ints:
    """Count each column's disagreements with the labels."""
    # The narrowest counter that cannot overflow is the fastest.
    wrong = (block ^ bits[:, None]).view(np.uint8)
    return wrong.sum(axis=0, dtype=np.min_scalar_type(len(block)))


class Predictions(ABC):
    """What each hypothesis predicts on each of some rows."""

    shape: tuple[int, int]

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def errors(self, bits: Bools) -> Ints:
        """Count each hypothesis's disagreements with `bits`."""

    @abstractmethod
    def column(self, index: int) -> Bools:
        """Return one hypothesis's predictions."""

    @abstractmethod
    def mass(self, weights: Floats) -> Floats:
        """Add up, for each row of `weights`, the weight behind each label on each row."""

    @abstractmethod
    def scores(self, u: Floats) -> Floats:
        """Sum each line of `u` over the rows to which each hypothesis gives the second label."""


class Tiled(Predictions):
    """Predictions in this process, of which any block can be read."""

    @abstractmethod
    def block(self, rows: slice, columns: slice) -> Bools:
        """Return some predictions as bits."""

    def errors(self, bits: Bools) -> Ints:
        counts = np.zeros(self.shape[1], np.int64)
        for rows, columns in self._tiles():
            counts[columns] += count_errors(self.block(rows, columns), bits[rows])
        return counts

    def column(self, index: int) -> Bools:
        return self.block(slice(None), slice(index, index + 1))[:, 0]

    def mass(self, weights: Floats) -> Floats:
        mass = np.zeros((len(weights), len(self), 2))
        weighted = weights.any(axis=0)
        small = len(self) * self.shape[1] <= _TILE_CELLS
        scratch = np.empty(min(_TILE_CELLS, len(self) * self.shape[1]))
        for rows, columns in self._tiles():
            block, part, used = self.block(rows, columns), weights[:, columns], weighted[columns]
            if np.count_nonzero(used) < len(used) / 4:
                block, part = block[:, used], part[:, used]
            # A matrix of one tile is summed in one order, so a frame votes exactly as its array.
            by_column = np.isfortran(block) and not small
            numbers = scratch[: block.size].reshape(block.shape, order="F" if by_column else "C")
            for label, side in enumerate((~block, block)):
                numbers[...] = side.view(np.uint8)
                mass[:, rows, label] += part @ numbers.T
        return mass

    def scores(self, u: Floats) -> Floats:
        scores = np.zeros((len(u), self.shape[1]))
        for rows, columns in self._tiles():
            scores[:, columns] += u[:, rows] @ self.block(rows, columns).astype(float)
        return scores

    def _tiles(self) -> Iterable[Tile]:
        return tiles(self.shape, _TILE_CELLS)


class Packed(Tiled):
    """A private copy, at one bit a prediction."""

    def __init__(self, packed_blocks: Sequence[NDArray[np.uint8]], width: int) -> None:
        self._bytes = np.concatenate(packed_blocks)
        self.shape = (len(self._bytes), width)

    @classmethod
    def copy_of(cls, source: Tiled) -> Packed:
        """Copy a matrix without ever holding it unpacked."""
        height, width = max(1, _TILE_CELLS // source.shape[1]), source.shape[1]
        slabs = (slice(start, start + height) for start in range(0, len(source), height))
        return cls([np.packbits(source.block(rows, slice(None)), axis=1) for rows in slabs], width)

    def block(self, rows: slice, columns: slice) -> Bools:
        """Unpack some predictions."""
        start, stop, _ = columns.indices(self.shape[1])
        bits = np.unpackbits(self._bytes[rows, start // 8 : (stop + 7) // 8], axis=1)
        return bits[:, start % 8 : start % 8 + stop - start].view(bool)


class View(Tiled):
    """The caller's own array, for the length of one call."""

    def __init__(self, values: NDArray[Any], classes: NDArray[Any]) -> None:
        self._values, self._classes, self.shape = values, classes, values.shape  # type: ignore[assignment]
        self._by_column = abs(values.strides[0]) < abs(values.strides[1])

    def block(self, rows: slice, columns: slice) -> Bools:
        """Check and convert some predictions."""
        return encode(self._classes, self._values[rows, columns], NAME)

    def _tiles(self) -> Iterable[Tile]:
        if self._by_column:
            return [(rows, columns) for columns, rows in tiles(self.shape[::-1], _TILE_CELLS)]
        return super()._tiles()

    def scan(self, bits: Bools, *, by_column: bool) -> tuple[Ints, Ints]:
        """Return each hypothesis's errors and a checksum of the rows, from one threaded pass."""
        from bayesnoise._classes.matrix.kernels import keyed_sums

        lines = self._values.T if by_column else self._values
        keys = [bits.astype(np.uint8) * np.uint8(255), _salt(self.shape[1])]
        line_keys, cell_keys = keys[::-1] if by_column else keys
        direct = lines.dtype == bool and lines.flags.c_contiguous

        def work(tile: Tile) -> tuple[Ints, Ints]:
            if direct:
                block, start = lines[tile[0]], tile[1].start
            else:
                block, start = np.ascontiguousarray(encode(self._classes, lines[tile], NAME)), 0
            cells = block.view(np.uint8)
            cells.setflags(write=False)  # So that one compiled version serves all arrays.
            return keyed_sums(cells, start, line_keys[tile[0]], cell_keys[tile[1]])

        across, along = np.zeros(lines.shape[1], np.int64), np.zeros(len(lines), np.int64)
        tasks = tiles(lines.shape, _TASK_CELLS if direct else 4 * _TILE_CELLS)
        for first in range(0, len(tasks), 64):
            batch = tasks[first : first + 64]
            for tile, sums in zip(batch, run_tasks(work, batch), strict=True):
                across[tile[1]] += sums[0]
                along[tile[0]] += sums[1]
        return (along, across) if by_column else (across, along)


class Borrowed(View):
    """The caller's own array, kept because it is too large to copy."""

    def __init__(self, values: NDArray[Any], classes: NDArray[Any], bits: Bools) -> None:
        super().__init__(values, classes)
        self._bits = bits
        self._errors, self._checksum = self.scan(bits, by_column=self._by_column)

    def errors(self, bits: Bools) -> Ints:
        if bits is self._bits:
            return self._errors
        self._check_unchanged()
        return self.scan(bits, by_column=self._by_column)[0]

    def column(self, index: int) -> Bools:
        self._check_unchanged()
        return super().column(index)

    def mass(self, weights: Floats) -> Floats:
        self._check_unchanged()
        return super().mass(weights)

    def scores(self, u: Floats) -> Floats:
        self._check_unchanged()
        return super().scores(u)

    def __getstate__(self) -> dict[str, Any]:
        # Pickling can change the memory order, and with it the tiles under the checksum.
        self._check_unchanged()
        return {"values": self._values, "classes": self._classes, "bits": self._bits}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Borrowed.__init__(self, **state)

    def _check_unchanged(self) -> None:
        errors, checksum = self.scan(self._bits, by_column=self._by_column)
        if not (np.array_equal(errors, self._errors) and np.array_equal(checksum, self._checksum)):
            raise changed_error()


def changed_error() -> ValueError:
    """Return the error for a matrix that was not copied and is no longer what was tallied."""
    return ValueError(
        f"{NAME} has changed since it was tallied. A matrix this large is not copied: tally it "
        "again, or pass a copy. For Dask, call .persist() first."
    )


def _salt(size: int) -> NDArray[np.uint8]:
    return np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
