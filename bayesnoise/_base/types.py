"""Type aliases, and the limit that each support sets on eta."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"
Support: TypeAlias = Literal["half", "full"]
HIGHEST_RATE = {"half": 0.5, "full": 1.0}
Lambda: TypeAlias = float | str | Callable[[int], float]
# An array, a sparse matrix, a list of rows, or a pandas, polars, Arrow or Dask frame. These share
# no protocol, and naming their types would import their libraries.
TableLike: TypeAlias = Any
# One label a row, as an array, a list or a series, in any coding.
LabelsLike: TypeAlias = Any
