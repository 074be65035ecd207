"""What every part of a fit is given: the rows with their labels and groups, and the options."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.types import Ints, Lambda, TableLike
from bayesnoise._estimator.groups import Groups
from bayesnoise._inputs.frames import take_rows
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table


@dataclass(frozen=True, eq=False)
class Targets:
    """The sorted classes, and each row's code: the position of its label among them."""

    classes: NDArray[Any]
    codes: Ints

    @property
    def binary(self) -> Labels:
        """Two classes, as the hypothesis classes take them."""
        return Labels(self.classes, self.codes == 1)

    def take(self, rows: Ints) -> Targets:
        """Return the labels of the rows at these positions."""
        return Targets(self.classes, self.codes[rows])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows twice: as `X` for the user's models, and as `table` for the estimator's voters."""

    X: TableLike
    table: Table
    targets: Targets
    groups: Groups

    def take(self, rows: Ints) -> TrainingSet:
        """Return the rows at these positions."""
        return TrainingSet(
            take_rows(self.X, rows),
            self.table.take(rows),
            self.targets.take(rows),
            self.groups.take(rows),
        )


@dataclass(frozen=True)
class Settings:
    """The estimator's options, checked."""

    lam: Lambda
    models: dict[str, Any]
    max_rows: int

    def choose(self, rows: Ints, rng: np.random.Generator) -> Ints:
        """Return at most `max_rows` of these positions, at random but in order."""
        return np.sort(rng.permutation(rows)[: self.max_rows])
