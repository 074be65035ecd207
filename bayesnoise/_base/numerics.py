"""Elementary functions in log space. Everything is in nats."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.types import Floats, Ints

A = TypeVar("A", bound=NDArray[Any])

LN2 = float(np.log(2))
# exp(-NEGLIGIBLE) times a million terms still vanishes beside 1 in double precision.
NEGLIGIBLE = 55.0
# The floats nearest to 0 and to -1, from above.
_ABOVE_ZERO = np.nextafter(0, 1)
_ABOVE_MINUS_ONE = np.nextafter(-1, 0)


def softplus(x: ArrayLike) -> Floats:
    """Return log(1 + exp(x)), several times faster than `np.logaddexp`."""
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


def entropy(p: ArrayLike) -> Floats:
    """Return the binary entropy H(p)."""
    p = np.asarray(p, dtype=float)
    # The clips only touch logs that are multiplied by 0. SciPy's entr takes twice as long.
    log_p = np.log(np.maximum(p, _ABOVE_ZERO))
    log_rest = np.log1p(np.maximum(-p, _ABOVE_MINUS_ONE))
    return 0.0 - p * log_p - (1 - p) * log_rest  # Starting from 0.0 avoids a result of -0.0.


def log(x: ArrayLike) -> Floats:
    """Return log(x), with log(0) = -inf and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(x)


def log_sum(terms: Floats) -> float:
    """Return log(sum(exp(terms))) of a vector.

    SciPy's `logsumexp` has 100 microseconds of overhead and exponentiates every term. The
    rules call this in loops, on vectors in which few terms matter.
    """
    top = terms.max(initial=-np.inf)
    if not np.isfinite(top):
        return float(top)
    visible = terms[terms >= top - NEGLIGIBLE]
    total = np.exp(visible - top).sum()
    return float(top + np.log(total))


def log_normalise(terms: Floats) -> Floats:
    """Shift log weights so that the weights sum to 1."""
    shifted = terms - terms.max()
    return shifted - log_sum(shifted)


def group_max(groups: Ints, values: Floats, size: int) -> Floats:
    """Return the largest value in each group, and -inf for an empty one."""
    top = np.full(size, -np.inf)
    np.maximum.at(top, groups, values)
    return top


def group_log_sum(groups: Ints, terms: Floats, size: int) -> Floats:
    """Return log(sum(exp(terms))) within each group, each on its own scale."""
    top = group_max(groups, terms, size)
    top[np.isneginf(top)] = 0.0  # An empty group needs no scale, and -inf would give NaN.
    scaled = np.exp(terms - top[groups])
    return top + log(np.bincount(groups, scaled, minlength=size))


def draw_between(weights: Floats, first: Ints, end: Ints, rng: np.random.Generator) -> Ints:
    """Draw a position from each range ``first:end``, in proportion to `weights`."""
    edges = np.concatenate([[0.0], np.cumsum(weights)])
    totals = edges[end] - edges[first]
    points = edges[first] + rng.random(len(first)) * totals
    positions = np.searchsorted(edges, points, side="right") - 1
    return np.clip(positions, first, end - 1)  # Rounding can carry a point just out of its range.


def frozen(array: A) -> A:
    """Make an array that the library owns read-only, and return it."""
    array.setflags(write=False)
    return array
