"""Finding models that know labels which they were not given.

Cross-fitting trusts that a clone starts from nothing. A frozen model keeps its fit through cloning,
and so does one that is held in a function or in another library's wrapper. If it was fitted to
these rows, it gives their labels back, flips included. Three checks find it: the clone still holds
something fitted, it reproduces the labels after being taught other ones, or its scores do not
depend on the rows that it is taught.
"""

import dis
import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType
from typing import Any

import cloudpickle
import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import get_tags

from bayesnoise._base.types import Floats, Ints
from bayesnoise._estimator.leaks import ALMOST_PERFECT, Leak

_FEWEST_ROWS, _FEWEST_SCORES = 20, 5


def find_prefitted(
    name: str,
    model: Any,
    codes: Ints,
    predicted: Ints,
    cross_predict: Callable[[Ints], Ints],
    fixed: bool = False,
) -> Leak | None:
    """Check a model, given the class codes and its cross-fitted predictions of them.

    `cross_predict` cross-fits it to other codes. It is called only if `predicted` is suspicious.
    `fixed` says that copies fitted to different rows gave the same graded scores.
    """
    parts = _fitted_parts(clone(model))
    supervised = [part for part in parts if get_tags(part).target_tags.required]
    if supervised:
        cause = f"holds a {type(supervised[0]).__name__} that is already fitted"
    elif _reproduces(predicted, codes) and _reproduces(
        cross_predict((codes + 1) % (codes.max() + 1)), codes
    ):
        cause = "gives the labels back even when it is taught other ones, so it is already fitted"
    elif fixed:
        cause = "gives the same scores whichever rows it is taught, so it is already fitted"
    elif parts:
        return Leak(
            f"The {name} holds a {type(parts[0]).__name__} that is already fitted, perhaps to "
            "these rows. Pass it unfitted or, if it has seen only other rows, apply it to X first.",
            hides_flips=False,
        )
    else:
        return None
    return Leak(
        f"The {name} {cause}. If it has seen these rows, it repeats their labels, which hides "
        "flips. Pass it unfitted or, if it has seen only other rows, add its scores to X instead."
    )


def is_graded(scores: Floats) -> bool:
    """Return whether scores take too many values for a rule, or for two fits to share by chance."""
    return len(np.unique(scores.round(6), axis=0)) >= _FEWEST_SCORES


def _reproduces(predicted: Ints, codes: Ints) -> bool:
    """Return whether predictions match the labels almost perfectly."""
    by_chance = 1 - np.sum((np.bincount(codes) / len(codes)) ** 2)
    errors = np.mean(predicted != codes)
    return bool(len(codes) >= _FEWEST_ROWS and errors < ALMOST_PERFECT * by_chance)


def _fitted_parts(model: Any) -> list[BaseEstimator]:
    """Return the fitted estimators that can be reached from a model, also through functions."""
    parts: list[BaseEstimator] = []
    seen: dict[int, Any] = {}
    pending = [model]

    class Visitor(cloudpickle.Pickler):
        """Pickling meets every object that the model depends on, but for a module's own."""

        def persistent_id(self, value: Any) -> None:
            if isinstance(value, BaseEstimator | FunctionType | type) and id(value) not in seen:
                seen[id(value)] = value
                if not isinstance(value, BaseEstimator):
                    pending.extend(_used_by(value))
                elif isinstance(value, FrozenEstimator) or any(map(_is_learnt, vars(value))):
                    parts.append(value)

    while pending:
        with suppress(TypeError, pickle.PicklingError):  # A lock or a connection ends this branch.
            Visitor(io.BytesIO()).dump(pending.pop())
    return sorted(parts, key=lambda part: isinstance(part, FrozenEstimator))


def _used_by(code: FunctionType | type) -> list[Any]:
    """Return the estimators, and the functions of its module, that a function or class names."""
    if str(code.__module__).startswith("sklearn."):
        return []
    if isinstance(code, type):
        values = list(vars(code).values())
    else:
        names = (op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
        values = [code.__globals__.get(name) for name in names]
    return [
        value
        for value in values
        if isinstance(value, BaseEstimator)
        or (isinstance(value, FunctionType) and value.__module__ == code.__module__)
    ]


def _is_learnt(attribute: str) -> bool:
    """Follow scikit-learn, which ends the name of everything learnt with an underscore."""
    return attribute.endswith("_") and not attribute.startswith("_")
