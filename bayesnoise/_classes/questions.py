"""Yes-or-no questions about one column, from which stumps and trees are made."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Bools, Floats
from bayesnoise._inputs.parsing import MISSING
from bayesnoise._inputs.table import Field

# Every number that is present lies at or below this threshold, and a missing one does not.
IS_PRESENT = np.inf
# A threshold prints with at least this many digits, and a float has fewer than the most.
_FEWEST_DIGITS = 3
_MOST_DIGITS = 17
# A float with no more significant digits than this is taken for a round number.
_ROUND_DIGITS = 12


@dataclass(frozen=True)
class Question:
    """A yes-or-no question about one column, which prints in words.

    It is ``x <= value`` for an ordered column, and ``x == value`` for a category's code. An unseen
    category answers no to every question.

    Attributes
    ----------
    column : int
        The column's position in the table.
    field : object
        The column's name and kind, as they were read.
    value : float
        The threshold or the code. With inf, the question is whether the number is present.
    missing : bool
        The answer of a missing number.
    gap : pair of float, optional
        The nearest training values on each side, between which a printed threshold must stay.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> (question,) = bn.Trees(depth=1).tally([10, 20], ["a", "b"]).questions
    >>> str(question), question.column, question.value
    ('x[0] <= 15', 0, 15.0)
    """

    column: int
    field: Field
    value: float
    missing: bool = False
    gap: tuple[float, float] | None = None

    def ask(self, values: NDArray[Any]) -> Bools:
        """Answer for each cell of the column, as the schema has converted it."""
        if self.field.kind == "category":
            return values == self.value
        # Every comparison with NaN is false.
        return ~(values > self.value) if self.missing else values <= self.value

    def __str__(self) -> str:
        name = self.field.label
        kind = self.field.kind
        if kind == "category":
            code = int(self.value)
            category = "missing" if code == MISSING else self.field.categories[code]
            return f"{name} is {category}"
        if self.value == IS_PRESENT:
            return f"{name} is present"
        if kind == "flag" and 0 <= self.value < 1:
            test = f"{name} is False"
        elif kind == "date":
            test = f"{name} <= {_date(self.value)}"
        else:
            test = f"{name} <= {self._threshold()}"
        return f"{test} or missing" if self.missing else test

    def _threshold(self) -> str:
        """Write the threshold in the fewest digits that split the training rows in the same way."""
        if self.gap is None:
            return f"{self.value:.6g}"
        below, above = self.gap
        roundings = (_rounded(self.value, n) for n in range(_FEWEST_DIGITS, _MOST_DIGITS))
        shown = next((rounded for rounded in roundings if below < rounded < above), self.value)
        return repr(float(shown)).removesuffix(".0")


def single_precision_twin(number: float) -> float:
    """Return what float32 data holds in place of `number`, such as 0.20000000298 for 0.2.

    If that is a round number, which float64 data may well hold in its own right, return `number`.
    """
    with np.errstate(over="ignore"):
        twin = float(np.float32(number))
    return number if _rounded(twin, _ROUND_DIGITS) == twin else twin


def midpoints(low: Floats, high: Floats) -> Floats:
    """Return thresholds with low <= t < high, also where the two are neighbouring floats."""
    middle = low / 2 + high / 2  # The sum of the two could overflow.
    return np.where((low <= middle) & (middle < high), middle, low)


def _rounded(number: float, digits: int) -> float:
    return float(f"{number:.{digits}g}")


def _date(seconds: float) -> str:
    moment = np.datetime64(round(seconds * 1e6), "us")
    return str(np.datetime_as_string(moment, unit="auto")).replace("T", " ")
