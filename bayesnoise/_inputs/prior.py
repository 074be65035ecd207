"""A prior over a finite list, from weights or log weights, by position or by name."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import frozen, log, log_normalise
from bayesnoise._base.types import Floats
from bayesnoise._inputs.cells import as_array, pandas_index


def read_log_prior(
    prior: Any,
    log_prior: Any,
    size: int,
    *,
    names: Sequence[Hashable] | None = None,
    name: str = "prior",
    of: str = "hypotheses",
) -> Floats:
    """Return normalised log weights from weights, log weights or neither, which is uniform.

    A mapping or a labelled series is matched to `names`.
    """
    if prior is not None and log_prior is not None:
        raise ValueError("Give prior or log_prior, not both.")
    if prior is None and log_prior is None:
        return np.broadcast_to(-np.log(size), (size,))
    given = prior
    if log_prior is not None:
        name = "log_prior"
        given = log_prior
    ordered = as_array(name, _in_order(name, given, names))
    try:
        values = ordered.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must hold one number for each of the {of}.") from error
    if values.shape != (size,):
        raise ValueError(f"{name} has shape {values.shape}, but there are {size} {of}.")
    if np.isnan(values).any() or np.isposinf(values).any():
        raise ValueError(f"{name} holds NaN or infinity. Give finite weights.")
    if log_prior is None:
        if (values < 0).any():
            raise ValueError(f"{name} has a negative weight, {values.min():g}.")
        values = log(values)
    if np.isneginf(values).all():
        raise ValueError(f"{name} is all zero. At least one weight must be positive.")
    return frozen(log_normalise(values))


def _in_order(name: str, given: Any, names: Sequence[Hashable] | None) -> Any:
    """Return weights that are keyed by name in the order of `names`, and others as they are."""
    index = pandas_index(given)
    if index is None and not isinstance(given, Mapping):
        return given
    if index is not None and (names is None or set(index) != set(names)):
        # The index is not the names. The weights go by position, unless it suggests another order.
        in_sequence = list(index) == list(range(len(index)))
        is_only_text = names is None and index.dtype.kind not in "iu"
        if in_sequence or is_only_text:
            return given
    if names is None:
        raise ValueError(f"{name} is keyed by name, but nothing here has a name. Pass a list.")
    if unmatched := set(names) ^ set(given.keys()):
        raise ValueError(f"{name} and the names it weighs differ in {some(unmatched)}.")
    return [given[key] for key in names]
