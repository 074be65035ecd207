"""What belongs to one class of a mixture: its form of the rows, and its hypotheses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from bayesnoise._base.types import TableLike
from bayesnoise._core.tally import Hypothesis


@dataclass(frozen=True, eq=False)
class MixtureRows:
    """The training rows, in the form in which each class keeps them."""

    parts: dict[str, Any]
    n_rows: int

    def __len__(self) -> int:
        return self.n_rows


@dataclass(frozen=True, repr=False)
class Member:
    """A hypothesis with the name of its class. It has the hypothesis's other attributes too."""

    component: str
    hypothesis: Hypothesis

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Predict a label for each row."""
        return self.hypothesis(rows_for(self.component, X))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "hypothesis":  # Unpickling asks before it is set.
            raise AttributeError(name)
        return getattr(self.hypothesis, name)

    def __repr__(self) -> str:
        return str(self.hypothesis)


def rows_for(name: str, X: TableLike) -> Any:
    """Return the rows in the form that the class of this name takes."""
    return X.parts[name] if isinstance(X, MixtureRows) else X
