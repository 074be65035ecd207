"""Counting errors: Columns against NumPy and against reading the memory, Stumps against sorting."""

import zlib

import numpy as np
from harness import parser, peak_megabytes, report, seconds, verdict

import bayesnoise as bn
from bayesnoise._base.threads import run_tasks, thread_count
from bayesnoise._classes.matrix.storage import count_errors

TILE_LINES = 50  # A megabyte.


def read_once(matrix: np.ndarray) -> None:
    """Touch every byte with NumPy's fastest reduction, on the library's number of threads."""
    words = matrix.ravel(order="K").view(np.uint64)
    run_tasks(np.bitwise_or.reduce, np.array_split(words, thread_count()))


def without_kernel(matrix: np.ndarray, y: np.ndarray) -> None:
    """Take the error counts and a checksum with NumPy and zlib, in tiles that fit the cache."""

    def visit(start: int) -> tuple[np.ndarray, int]:
        tile = slice(start, start + TILE_LINES)
        block = matrix[:, tile] if np.isfortran(matrix) else matrix[tile]
        bits = y if np.isfortran(matrix) else y[tile]
        packed = np.packbits(block.ravel(order="K"))
        return count_errors(block, bits), zlib.crc32(packed)

    run_tasks(visit, range(0, len(matrix), TILE_LINES))


def columns_row(matrix: np.ndarray, y: np.ndarray, order: str) -> list[object]:
    ours = seconds(lambda: bn.Columns().tally(matrix, y), 15)
    numpy = seconds(lambda: (matrix != y[:, None]).sum(0), 3)
    plain = seconds(lambda: without_kernel(matrix, y), 3)
    memory = seconds(lambda: read_once(matrix), 15)
    return [
        order,
        1e3 * ours,
        f"{numpy / ours:.1f} ({verdict(numpy / ours >= 8)})",
        f"{ours / memory:.2f} ({verdict(ours / memory <= 1.5)})",
        plain / ours,
        peak_megabytes(lambda: bn.Columns().tally(matrix, y)),
    ]


def main() -> None:
    parser(__doc__).parse_args()
    rng = np.random.default_rng(0)
    matrix = rng.integers(2, size=(20_000, 20_000), dtype=bool)
    y = rng.random(20_000) < 0.5
    report(
        "Columns on a 20,000 by 20,000 bool matrix (400 MB)",
        [
            "order",
            "ms",
            "times faster than NumPy (8+)",
            "times one read (1.5-)",
            "times faster than tiles and zlib",
            "peak MB",
        ],
        [columns_row(matrix, y, "C"), columns_row(matrix.T, y, "Fortran")],
    )
    X = rng.normal(size=(10**6, 20))
    y = (X[:, 0] > 0) ^ (rng.random(len(X)) < 0.1)
    rows = []
    for order, array in (("C", X), ("Fortran", np.asfortranarray(X))):
        ours = seconds(lambda array=array: bn.Stumps().tally(array, y), 3)
        sorting = seconds(lambda array=array: np.argsort(array, axis=0), 3)
        rows.append([order, ours, f"{ours / sorting:.2f} ({verdict(ours / sorting <= 2)})"])
    report("Stumps on 10^6 rows by 20 columns", ["order", "s", "times np.argsort (2-)"], rows)


if __name__ == "__main__":
    main()
