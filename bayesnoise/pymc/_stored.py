"""What ties draws to their model: a fingerprint of the hypothesis class and the training rows.

A model holds it as a data variable, which every PyMC sampler copies into ``constant_data``. The
class itself is attached to that variable, so it survives `pm.do` and `pm.observe`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
from pytensor.graph.basic import Variable

from bayesnoise._base.arviz import unpack
from bayesnoise._base.types import TableLike
from bayesnoise._core.conditional import Prepared, prepare
from bayesnoise._core.tally import HypothesisClass, Tally

SUFFIX = "_fingerprint"
# These hexadecimal digits hold 52 bits, which a float would also keep.
_DIGITS = 13


def prepare_rows(hypotheses: HypothesisClass, X: TableLike) -> Prepared:
    """Return the class prepared on rows that cannot change."""
    if isinstance(X, Variable):
        raise TypeError(
            "X must be the table itself, not pm.Data or a tensor: the class is built from these "
            "rows, so they cannot change. Predict new rows with bn.pymc.vote."
        )
    return prepare(hypotheses, X)


def add_class(name: str, source: Prepared | Tally, fingerprint: str) -> None:
    """Record in the current model the class behind the variable `name`."""
    model = pm.modelcontext(None)
    data = pytensor.shared(as_number(fingerprint), name=model.name_for(name + SUFFIX))
    data.tag.hypothesis_class = source
    model.register_data_var(data)


def as_number(fingerprint: str) -> Any:
    """Return the start of a hexadecimal digest, as an integer."""
    return np.array(int(fingerprint[:_DIGITS], 16), dtype=np.int64)


def classes_of(model: Any) -> dict[str, Any]:
    """Return the fingerprint variable of each class in a model, under the class's name."""
    found = (data for data in model.data_vars if hasattr(data.tag, "hypothesis_class"))
    return {data.name.removesuffix(SUFFIX): data for data in found}


def read_groups(name: str, draws: Any) -> dict[str, Any]:
    """Return the groups of ArviZ data. A mapping from names to arrays is the posterior group."""
    if hasattr(draws, "posterior") and hasattr(draws, "groups"):
        return unpack(draws)
    if not isinstance(draws, Mapping):
        raise TypeError(
            f"{name} must be ArviZ data with a posterior group, or a mapping from names to arrays; "
            f"got {type(draws).__name__}."
        )
    return {"posterior": draws}


def variables_of(group: Any) -> dict[str, Any]:
    """Return a group's arrays by name. Files of format 1 hold the constant ones as coordinates."""
    return {name: group[name] for name in getattr(group, "variables", group)}
