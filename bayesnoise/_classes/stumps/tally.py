"""The tallies of stumps: a list under midpoint thresholds, and a continuum under bounds."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.numerics import frozen, log
from bayesnoise._base.types import Floats, Ints, TableLike
from bayesnoise._classes.questions import Question
from bayesnoise._classes.stumps.families import Family
from bayesnoise._core.spectrum import Spectrum
from bayesnoise._core.tally import Hypothesis, ListedTally, Tally
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Schema, Table


@dataclass(frozen=True, repr=False)
class Stump:
    """Answers one question with `labels[0]` for yes, and `labels[1]` for no."""

    question: Question
    labels: tuple[Any, Any]
    schema: Schema = field(compare=False)

    @property
    def features(self) -> tuple[Hashable, ...]:
        """The column that the stump asks about."""
        return (self.question.field.key,)

    def __call__(self, X: TableLike) -> NDArray[Any]:
        """Predict a label for each row."""
        values = self.schema.read(X).columns[self.question.column]
        return np.where(self.question.ask(values), *self.labels)

    def __repr__(self) -> str:
        return f"{self.question} -> {self.labels[0]}"


class StumpTally(ListedTally):
    """Stumps in the order of their columns and thresholds, each followed by its negation."""

    def __init__(
        self,
        rows: Table,
        labels: Labels,
        families: Sequence[Family],
        log_prior: Floats | None,
        **facts: Any,
    ) -> None:
        self.rows = rows
        self.labels = labels
        self.families = tuple(families)
        # The position of each family's first stump, and then the number of stumps.
        self.starts = 2 * np.cumsum([0, *(len(family.errors) for family in families)])
        if log_prior is not None:
            self.log_prior = log_prior
            self.spectrum = Spectrum.from_errors(self.errors, len(rows), log_prior, **facts)
            return
        # The prior is uniform, so the spectrum is a histogram, and nothing is held for each stump.
        count = self.starts[-1]
        self.log_prior = np.broadcast_to(-np.log(count), (count,))
        plain = sum(np.bincount(family.errors, minlength=len(rows) + 1) for family in families)
        negated = np.flip(plain)
        stumps = np.add(plain, negated)
        self.spectrum = Spectrum.from_log_mass(log(stumps), np.zeros(len(stumps)), **facts)

    @cached_property
    def errors(self) -> Ints:  # type: ignore[override]
        """Each stump's errors."""
        errors = np.concatenate([family.errors for family in self.families])
        return frozen(np.column_stack([errors, len(self.rows) - errors]).ravel())

    def hypothesis(self, index: int, position: float = 0.5) -> Stump:
        """Return a stump. A continuous threshold lies at `position` within its cell."""
        which = int(np.searchsorted(self.starts, index, side="right")) - 1
        j, negated = divmod(index - int(self.starts[which]), 2)
        first, second = self.labels.classes.tolist()
        answers = (second, first) if negated else (first, second)
        return Stump(self.families[which].question(j, position), answers, self.rows.schema)

    def weighted_mass(self, X: TableLike, weights: Floats) -> Floats:
        table = self.rows.schema.read(X)
        mass = np.zeros((len(weights), len(table), 2))
        for family, own in self._split(weights):
            if own.any():
                mass += family.mass(table.columns[family.column], own.reshape(len(own), -1, 2))
        return mass

    def positives(self) -> Ints:
        runs = (family.runs(self.rows.columns[family.column]) for family in self.families)
        yes = np.concatenate([stops - starts for _, starts, stops in runs])
        return np.column_stack([len(self.rows) - yes, yes]).ravel()

    def count_errors_by_group(self, group: Ints, out: Ints) -> None:
        """Fill `out`, groups by stumps, with error counts. `group` numbers each row's group."""
        bits = self.labels.bits
        sizes = np.bincount(group)[:, None]
        # If no row answers yes, the first-label rows are the errors. Each yes mends or adds one.
        without_yes = np.bincount(group[~bits], minlength=len(sizes))[:, None]
        change = np.where(bits, 1, -1).astype(np.int32)
        for family, own in self._split(out):
            order, starts, stops = family.runs(self.rows.columns[family.column])
            # The runs' ends cut the sorted rows into pieces, which are summed in each group.
            ends = np.union1d(starts, stops)
            piece = np.searchsorted(ends, np.arange(len(order)), side="right")
            running = np.zeros((len(sizes), len(ends) + 1), np.int32)
            np.add.at(running, (group[order], piece), change[order])
            running.cumsum(axis=1, out=running)
            errors = running[:, np.searchsorted(ends, stops)]
            errors -= running[:, np.searchsorted(ends, starts)]
            errors += without_yes
            own[:, 0::2] = errors
            own[:, 1::2] = np.subtract(sizes, errors, out=errors)

    def feature_mass(self, q: Floats) -> dict[Hashable, float]:
        mass = dict.fromkeys((field.key for field in self.rows.schema.fields), 0.0)
        for family, own in self._split(q[self.errors] * self.share()):
            mass[family.field.key] += float(own.sum())
        return mass

    def _split(self, weights: NDArray[Any]) -> Iterator[tuple[Family, NDArray[Any]]]:
        """Pair each family with a view of its own stretch of the last axis."""
        return zip(self.families, np.split(weights, self.starts[1:-1], axis=-1), strict=True)


class BoundedStumpTally(Tally):
    """Stumps with continuous thresholds. Those in one cell between training values act alike."""

    def __init__(self, cells: StumpTally) -> None:
        self.cells = cells
        self.rows = cells.rows
        self.labels = cells.labels
        # No single threshold has prior mass.
        self.spectrum = replace(cells.spectrum, _largest=None)

    def label_mass(self, X: TableLike, q: Floats) -> Floats:
        return self.cells.label_mass(X, q)

    def sample(self, counts: Ints, rng: np.random.Generator) -> list[Hypothesis]:
        cells = self.cells.sample_indices(counts, rng).tolist()
        return list(map(self.cells.hypothesis, cells, rng.random(len(cells))))

    def feature_mass(self, q: Floats) -> dict[Hashable, float]:
        return self.cells.feature_mass(q)
