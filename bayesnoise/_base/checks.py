"""Checks of scalar arguments. Each names the argument and returns the clean value."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from bayesnoise._base.types import Lambda, Support

T = TypeVar("T")

# A message cuts each of the user's values to this many characters.
_LONGEST_VALUE = 60


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """Return a real number in [low, high], or in (low, high) if `strict`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    number = float(value)
    inside = low < number < high if strict else low <= number <= high
    if not inside:
        interval = f"({low:g}, {high:g})" if strict else f"[{low:g}, {high:g}]"
        cause = "negative: " if number < 0 <= low else ""
        raise ValueError(f"{name} must lie in {interval}, but is {cause}{number:g}.")
    return number


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Return a whole number of at least `least`."""
    number = check_number(name, value)
    if not number.is_integer() or number < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[T]) -> T:
    """Return `value` if it is one of `choices`."""
    # Other types are not compared: 1 would pass for True, and an array has no one truth value.
    if isinstance(value, str | bool | np.bool_):
        for choice in choices:
            if value == choice:
                return choice
    raise ValueError(f"{name} must be one of {some(choices)}; got {value!r}.")


def check_support(support: Support) -> Support:
    """Return the name of the support of eta."""
    return check_choice("support", support, ("half", "full"))


def check_lambda(lam: Lambda, m: int) -> float:
    """Return the value at `m` rows of a number, ``"sqrt"`` or a function of m."""
    if isinstance(lam, str):
        if lam != "sqrt":
            raise ValueError(
                f"lam must be a number in [0, inf], 'sqrt' or a function of m; got {lam!r}. "
                "The rules also take 'auto'."
            )
        return math.sqrt(m)
    value = lam(m) if callable(lam) else lam
    return check_number("lam", value, 0)


@contextmanager
def absent_if_refused() -> Iterator[None]:
    """Turn a refusal inside a property into an `AttributeError`, so that ``hasattr`` is False."""
    try:
        yield
    except ValueError as refusal:
        raise AttributeError(str(refusal)) from None


def some(values: Iterable[Any], limit: int = 8) -> str:
    """List the first few values for a message."""
    first = list(islice(values, limit + 1))
    plain = [value.item() if isinstance(value, np.generic) else value for value in first[:limit]]
    shown = [repr(value)[:_LONGEST_VALUE] for value in plain]
    if len(first) > limit:
        shown.append("...")
    return ", ".join(shown)
