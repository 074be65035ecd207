"""Checks of array arguments. Each names the argument and returns an array of floats."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesnoise._base.types import Floats

# A sum of probabilities or a divergence may leave its range by this much through rounding alone.
ROUNDING = 1e-9


def within(
    name: str, value: ArrayLike, low: float, high: float = np.inf, *, strict: bool = False
) -> Floats:
    """Return numbers in [low, high], forgiving rounding, or in (low, high) if `strict`."""
    given = np.asarray(value)
    try:
        if given.dtype.kind not in "iufO" or value is None:
            raise TypeError
        array = given.astype(float)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number or an array of numbers, got {value!r}.") from None
    except OverflowError:
        raise ValueError(f"{name} is too large for a float. For a huge class, use occam.") from None
    if strict:
        valid = (array > low) & (array < high)
    else:
        valid = (array >= low - ROUNDING) & (array <= high + ROUNDING)
    if not valid.all():
        interval = f"({low:g}, {high:g})" if strict else f"[{low:g}, {high:g}]"
        raise ValueError(f"{name} must lie in {interval}, but holds {array[~valid][0]:g}.")
    return np.minimum(np.maximum(array, low), high)


def rate(name: str, value: ArrayLike) -> Floats:
    """Return numbers in [0, 1]."""
    return within(name, value, 0, 1)


def lambdas(lam: ArrayLike) -> Floats:
    """Return values of lambda in [0, inf]."""
    return within("lam", lam, 0)


def sample(m: ArrayLike, delta: ArrayLike) -> tuple[Floats, Floats]:
    """Return the number of rows, and the *surprise* ln(1 / delta) of a failure, in nats."""
    rows = within("m", m, 0, strict=True)
    if (rows != np.floor(rows)).any():
        raise ValueError(f"m must be a whole number of rows, got {m!r}.")
    surprise = -np.log(within("delta", delta, 0, 1, strict=True))
    return rows, surprise


def result(values: ArrayLike) -> Any:
    """Return a float for scalar arguments, and otherwise an array."""
    array = np.asarray(values)
    return array if array.ndim else array.item()


def capped(values: ArrayLike) -> Any:
    """Return a bound on an error rate, which never needs to exceed 1."""
    return result(np.minimum(values, 1.0))
