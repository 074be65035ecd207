"""A matrix of predictions, rows by hypotheses, visited one tile at a time.

Write P[i, j] = 1 where hypothesis j gives row i the second label. Three products with P are all
that the rules need, and each is a sum over tiles:

    errors   k_j = sum_i [P[i, j] != y_i], which is m L_S(h_j) in equation (12)
    mass     sum_j Q_j P[i, j], the vote of a posterior Q on row i
    scores   sum_i u_i P[i, j], where u_i is row i's log-likelihood ratio

A small matrix is copied as bits. A large one stays where it is, in memory or on disk, and a
checksum taken while counting its errors shows later whether the caller has changed it.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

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

# As floats a tile takes 2 MB, and stays in the cache.
_TILE_CELLS = 2**18
# A thread's task takes about a millisecond, which outweighs handing it out. One that must first
# convert its cells to bits gets fewer, to bound the copies.
_TASK_CELLS = 2**24
_CONVERTED_TASK_CELLS = 2**20
# The tasks' results are added up in batches of this size, so that few are held at once.
_TASKS_AT_ONCE = 64
# The kernel sums a line in 16 bits.
_LONGEST_LINE = 2**15
# Picking out the columns that have weight costs a copy, which pays below this share of them.
_SPARSE_WEIGHTS = 1 / 4

Tile = tuple[slice, slice]


class Scan(NamedTuple):
    """Each hypothesis's errors, and each row's checksum."""

    errors: Ints
    checksum: Ints


def read_matrix(X: TableLike, classes: NDArray[Any]) -> NDArray[Any]:
    """Return predictions that are in memory as a matrix, without a copy if they are one."""
    if is_frame(X) and _has_several_types(X):
        # A common type would turn True into the label 1, so each column is read on its own.
        names, columns, _ = split_columns(X)
        encoded = [
            encode(classes, column.values, f"Column {name!r} of X")
            for name, column in zip(names or (), columns, strict=True)
        ]
        return np.column_stack(encoded)
    if is_sparse(X) and X.ndim == 2:
        check_dense_size(X.shape, cell_bytes=1)
        compressed = X.tocsr()
        bits = np.empty(X.shape, bool)
        for tile in tiles(X.shape, _TILE_CELLS):
            bits[tile] = encode(classes, compressed[tile].toarray(), NAME)
        return bits
    return as_matrix(X)


def _has_several_types(frame: TableLike) -> bool:
    types = frame.dtypes if hasattr(frame, "dtypes") else frame.schema.types  # Arrow's way.
    return len(set(types)) > 1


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
        n_cells = len(self) * self.shape[1]
        scratch = np.empty(min(_TILE_CELLS, n_cells))
        for rows, columns in self._tiles():
            block = self.block(rows, columns)
            part = weights[:, columns]
            used = weighted[columns]
            if np.count_nonzero(used) < _SPARSE_WEIGHTS * len(used):
                block = block[:, used]
                part = part[:, used]
            # A matrix of one tile is summed in one order, so a frame votes exactly as its array.
            by_column = np.isfortran(block) and n_cells > _TILE_CELLS
            numbers = scratch[: block.size].reshape(block.shape, order="F" if by_column else "C")
            # Each label has its own sum, since one minus the other would lose a tiny mass.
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
        width = source.shape[1]
        height = max(1, _TILE_CELLS // width)
        packed_blocks = []
        for start in range(0, len(source), height):
            block = source.block(slice(start, start + height), slice(None))
            packed_blocks.append(np.packbits(block, axis=1))
        return cls(packed_blocks, width)

    def block(self, rows: slice, columns: slice) -> Bools:
        """Unpack some predictions."""
        start, stop, _ = columns.indices(self.shape[1])
        first_byte, offset = divmod(start, 8)
        end_byte = math.ceil(stop / 8)
        bits = np.unpackbits(self._bytes[rows, first_byte:end_byte], axis=1)
        return bits[:, offset : offset + stop - start].view(bool)


class View(Tiled):
    """The caller's own array, for the length of one call."""

    def __init__(self, values: NDArray[Any], classes: NDArray[Any]) -> None:
        self._values = values
        self._classes = classes
        self.shape = values.shape  # type: ignore[assignment]
        self._by_column = abs(values.strides[0]) < abs(values.strides[1])

    def block(self, rows: slice, columns: slice) -> Bools:
        """Check and convert some predictions."""
        return encode(self._classes, self._values[rows, columns], NAME)

    def _tiles(self) -> Iterable[Tile]:
        if self._by_column:
            return [(rows, columns) for columns, rows in tiles(self.shape[::-1], _TILE_CELLS)]
        return super()._tiles()

    def scan(self, bits: Bools) -> Scan:
        """Count the errors against `bits` and take a checksum, in one threaded pass."""
        label_keys = bits.astype(np.uint8) * np.uint8(255)
        checksum_keys = _checksum_keys(self.shape[1])
        if self._by_column:
            across, along = self._keyed_sums(self._values.T, checksum_keys, label_keys)
            return Scan(errors=along, checksum=across)
        across, along = self._keyed_sums(self._values, label_keys, checksum_keys)
        return Scan(errors=across, checksum=along)

    def _keyed_sums(
        self, lines: NDArray[Any], line_keys: NDArray[np.uint8], cell_keys: NDArray[np.uint8]
    ) -> tuple[Ints, Ints]:
        """Run the kernel of that name on each tile, and add up its two sums."""
        from bayesnoise._classes.matrix.kernels import keyed_sums

        is_ready = lines.dtype == bool and lines.flags.c_contiguous

        def work(tile: Tile) -> tuple[Ints, Ints]:
            some_lines, some_cells = tile
            if is_ready:
                block = lines[some_lines]  # Whole lines stay contiguous.
                start = some_cells.start
            else:
                block = np.ascontiguousarray(encode(self._classes, lines[tile], NAME))
                start = 0
            cells = block.view(np.uint8)
            cells.setflags(write=False)  # So that one compiled version serves all arrays.
            return keyed_sums(cells, start, line_keys[some_lines], cell_keys[some_cells])

        across = np.zeros(lines.shape[1], np.int64)
        along = np.zeros(len(lines), np.int64)
        tasks = tiles(lines.shape, _TASK_CELLS if is_ready else _CONVERTED_TASK_CELLS)
        for first in range(0, len(tasks), _TASKS_AT_ONCE):
            batch = tasks[first : first + _TASKS_AT_ONCE]
            results = run_tasks(work, batch)
            for tile, (tile_across, tile_along) in zip(batch, results, strict=True):
                some_lines, some_cells = tile
                across[some_cells] += tile_across
                along[some_lines] += tile_along
        return across, along


class Borrowed(View):
    """The caller's own array, kept because it is too large to copy."""

    def __init__(self, values: NDArray[Any], classes: NDArray[Any], bits: Bools) -> None:
        super().__init__(values, classes)
        self._bits = bits
        self._errors, self._checksum = self.scan(bits)

    def errors(self, bits: Bools) -> Ints:
        if bits is self._bits:
            return self._errors
        self._check_unchanged()
        return self.scan(bits).errors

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
        errors, checksum = self.scan(self._bits)
        if not (np.array_equal(errors, self._errors) and np.array_equal(checksum, self._checksum)):
            raise changed_error()


def changed_error() -> ValueError:
    """Return the error for a matrix that was not copied and is no longer what was tallied."""
    return ValueError(
        f"{NAME} has changed since it was tallied. A matrix this large is not copied: tally it "
        "again, or pass a copy. For Dask, call .persist() first."
    )


def _checksum_keys(size: int) -> NDArray[np.uint8]:
    """Return a random byte for each column, the same at every call."""
    return np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
