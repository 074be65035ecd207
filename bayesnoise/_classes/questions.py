"""Yes-or-no questions about one column, from which stumps and trees are made."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats
from bayesnoise._inputs.parsing import MISSING
from bayesnoise._inputs.table import Field


@dataclass(frozen=True)
class Question:
    """``x <= value`` for an ordered column, or ``x == value`` for a category's code.

    A missing number answers `missing`. An unseen category answers no to every question. With a
    value of inf, the question is whether the number is present.
    """

    column: int
    field: Field
    value: float
    missing: bool = False
    # The nearest training values on each side, between which a printed threshold must stay.
    gap: tuple[float, float] | None = None

    def ask(self, values: NDArray[Any]) -> Bools:
        """Answer for each cell of the column, as the schema has converted it."""
        if self.field.kind == "category":
            return values == self.value
        return ~(values > self.value) if self.missing else values <= self.value

    def __str__(self) -> str:
        name, kind = self.field.label, self.field.kind
        if kind == "category":
            code = int(self.value)
            return f"{name} is {'missing' if code == MISSING else self.field.categories[code]}"
        if self.value == np.inf:
            return f"{name} is present"
        if kind == "flag" and 0 <= self.value < 1:
            test = f"{name} is False"
        else:
            test = f"{name} <= {_date(self.value) if kind == 'date' else self._threshold()}"
        return f"{test} or missing" if self.missing else test

    def _threshold(self) -> str:
        if self.gap is None:
            return f"{self.value:.6g}"
        # The fewest digits, from three, that still split the training rows in the same way.
        rounded = (float(f"{self.value:.{digits}g}") for digits in range(3, 17))
        shown = next((x for x in rounded if self.gap[0] < x < self.gap[1]), self.value)
        return repr(float(shown)).removesuffix(".0")


def single_precision_twin(number: float) -> float:
    """Return what float32 data holds in place of `number`, such as 0.20000000298 for 0.2.

    If that is a round number, which float64 data may well hold in its own right, return `number`.
    """
    with np.errstate(over="ignore"):
        twin = float(np.float32(number))
    return number if float(f"{twin:.12g}") == twin else twin


def midpoints(low: Floats, high: Floats) -> Floats:
    """Return thresholds with low <= t < high, also where the two are neighbouring floats."""
    middle = low / 2 + high / 2
    return np.where((low <= middle) & (middle < high), middle, low)


def _date(seconds: float) -> str:
    moment = np.datetime64(round(seconds * 1e6), "us")
    return str(np.datetime_as_string(moment, unit="auto")).replace("T", " ")
