"""The class of all decision trees up to a depth."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import check_count, check_number, some
from bayesnoise._base.types import LabelsLike, Seed, TableLike
from bayesnoise._classes.questions import Question
from bayesnoise._classes.trees.cost import check_cost, check_range, estimate_given
from bayesnoise._classes.trees.cuts import Categories, Cuts, choose_questions
from bayesnoise._classes.trees.overlap import share_rows
from bayesnoise._classes.trees.weights import Weights
from bayesnoise._core.conditional import Prepared, prepare_once
from bayesnoise._inputs.cells import is_missing
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.table import Table, read_table

if TYPE_CHECKING:
    from bayesnoise._classes.trees.tally import TreeTally

# A full tree of depth 10 has a prior below the smallest float, whatever the cuts.
MAX_DEPTH = 9


@dataclass(frozen=True, repr=False)
class Trees:
    """Every decision tree up to a depth, summed exactly.

    A node above the depth limit splits with probability `split`, on a column drawn uniformly and
    then one of its cuts drawn uniformly. A leaf's label is a fair coin. Nothing is sampled or
    pruned: the spectrum, the votes and the MDL tree are exact up to rounding.

    Parameters
    ----------
    depth : int
        The most questions on the way to a leaf.
    split : float in (0, 1]
        The prior probability that a node splits. Lower values favour smaller trees.
    cuts : int or mapping
        A number is the total budget of questions, shared equally among the columns that vary:
        quantiles of a numeric column, and the commonest values of a categorical one. Each column
        gets at least one. A mapping names the only columns to use, beside those in `categories`.
        It gives each a number of questions, or a list of thresholds t for ``x <= t``, in which
        None asks whether the value is present.
    categories : mapping, optional
        For some columns, the values c for which a split may ask ``x == c``. None means missing.
    reference : array or data frame, optional
        Other rows, from which to take the cuts and categories that are not declared. A certificate
        needs these, or everything declared. They must not be among the rows to be tallied.
    max_cost : float
        Larger work is refused before it starts. The unit is one multiply-add, and a byte of memory
        counts as 1,000. The default is some minutes of one core, or 4 GB.

    Notes
    -----
    A node's spectrum mixes its two leaves with, for each cut, the convolution of its children's
    spectra. That gives the prior mass w(k) of the trees with k errors, through which alone the
    likelihood of equation (12) sees the class. With C cuts and m rows, depth 3 takes at most
    about C^3 m + C m^2 / 12 operations, and each further level multiplies that by about C.

    A missing number goes with the larger side of a quantile cut, and answers no to a declared one.
    An unseen category answers no to every question.

    Examples
    --------
    >>> import pandas as pd
    >>> import bayesnoise as bn
    >>> X = pd.DataFrame({"age": [20, 30, 40, 50] * 2, "smokes": ["no"] * 4 + ["yes"] * 4})
    >>> y = ["well"] * 6 + ["ill"] * 2
    >>> tally = bn.Trees(depth=2).tally(X, y)
    >>> tally.n_trees
    1298
    >>> tally.best(0)
    if age <= 35: well
    elif smokes is no: well
    else: ill
    """

    depth: int = 3
    split: float = 0.9
    _: KW_ONLY
    cuts: Cuts = field(default=140, hash=False)
    categories: Categories | None = field(default=None, hash=False)
    reference: Any = None
    max_cost: float = 4e12

    def __post_init__(self) -> None:
        clean = vars(self)  # The way to write to a frozen instance.
        clean["depth"] = check_count("depth", self.depth)
        if self.depth > MAX_DEPTH:
            raise ValueError(
                f"depth must be at most {MAX_DEPTH}, got {self.depth}: the cost and the range of "
                "the prior are past any limit. Lower depth."
            )
        clean["split"] = check_number("split", self.split, 0, 1)
        if self.split == 0:
            raise ValueError("split must lie in (0, 1], but is 0, which leaves only the constants.")
        clean["max_cost"] = check_number("max_cost", self.max_cost, 0)
        clean["cuts"] = _read_cuts(self.cuts)
        clean["categories"] = _read_categories(self.categories, self.cuts)
        if self.reference is not None:
            clean["reference"] = self._read(self.reference)

    def tally(self, X: TableLike, y: LabelsLike, *, rng: Seed = None) -> TreeTally:
        """Group all the trees by their errors on these rows.

        Parameters
        ----------
        X : array or data frame
            The training rows.
        y : array-like
            Their labels, of two classes.
        rng : optional
            Not used, since nothing is sampled.

        Returns
        -------
        TreeTally
        """
        labels = Labels.read(y, X)
        rows = self._rows(X)
        source = rows if self.reference is None else self.reference
        questions, consulted = choose_questions(source, self.cuts, self.categories or {})
        check_cost(self.depth, len(questions), len(rows), self.max_cost)
        weights = self._weights(questions, self.depth)
        facts = _independence(consulted, source, rows)
        # This import loads Numba, so it waits until the work is accepted.
        from bayesnoise._classes.trees.tally import TreeTally

        return TreeTally(rows, labels, questions, weights, **facts)

    def prepare(self, X: TableLike, classes: NDArray[Any]) -> Prepared:
        """Choose the questions and answer them on the rows `X`, ready for `given`."""
        rows = self._rows(X)

        def build() -> Prepared:
            source = rows if self.reference is None else self.reference
            questions, _ = choose_questions(source, self.cuts, self.categories or {})
            depth = self.depth if questions else 1
            check_cost(depth, len(questions), len(rows), self.max_cost, estimate_given)
            weights = self._weights(questions, depth)
            from bayesnoise._classes.trees.summed.prepared import PreparedTrees

            return PreparedTrees(rows, classes, questions, weights)

        return prepare_once(self, rows, classes, build)

    def _weights(self, questions: Sequence[Question], depth: int) -> Weights:
        columns = np.array([question.column for question in questions], int)
        weights = Weights.of(columns, depth, self.split)
        if questions:
            check_range(depth, rarest=weights.ask[1:].min(), leaf=weights.leaves[1])
        return weights

    def _rows(self, X: TableLike) -> Table:
        return self._read(X) if self.reference is None else self.reference.schema.read(X)

    def _read(self, X: TableLike) -> Table:
        """Read a table, in which declared thresholds and categories settle a column's kind."""
        by_column = self.cuts if isinstance(self.cuts, Mapping) else {}
        ordered = {key: None for key, cuts in by_column.items() if not isinstance(cuts, int)}
        named = {
            key: [value for value in values if value is not None]
            for key, values in (self.categories or {}).items()
        }
        return read_table(X, {**ordered, **named})

    def __repr__(self) -> str:
        shown = [f"depth={self.depth}", f"split={self.split:g}"]
        for name in ("cuts", "categories", "max_cost"):
            value = getattr(self, name)
            if value != getattr(Trees, name):
                shown.append(f"{name}={value!r}")
        if self.reference is not None:
            shown.append(f"reference=<{len(self.reference):,} rows>")
        return f"Trees({', '.join(shown)})"


def _independence(consulted: list[Hashable], source: Table, rows: Table) -> dict[str, str]:
    """Say whether the prior depends on the training rows, which a certificate must know."""
    if not consulted:
        return {"independence": "fixed"}
    if not share_rows(source, rows):
        return {"independence": "promised"}
    return {
        "independence": "fitted",
        "remedy": f"The trees' cuts in the columns {some(consulted)} were taken from these "
        "rows. Take them from other rows with Trees(reference=X_pilot), or declare them "
        "with cuts= and categories=.",
    }


def _read_cuts(cuts: Any) -> Cuts:
    if not isinstance(cuts, Mapping):
        if isinstance(cuts, Iterable) and np.ndim(np.array(cuts, dtype=object)):
            raise TypeError("cuts must be a number, or a mapping such as {column: [1.5, 2.5]}.")
        return check_count("cuts", cuts)
    clean: dict[Hashable, int | Sequence[Any]] = {}
    for key, given in cuts.items():
        if isinstance(given, Iterable):
            clean[key] = _read_list("cuts", key, given)
        else:
            clean[key] = check_count(f"cuts[{key!r}], if not a list of thresholds,", given, 0)
    return clean


def _read_categories(categories: Any, cuts: Cuts) -> Categories | None:
    if categories is None:
        return None
    if not isinstance(categories, Mapping):
        raise TypeError("categories must be a mapping such as {column: ['red', 'green']}.")
    both = [key for key in categories if isinstance(cuts, Mapping) and key in cuts]
    if both:
        raise ValueError(f"The columns {some(both)} are in both cuts and categories. Choose one.")
    clean = {}
    for key, given in categories.items():
        values = _read_list("categories", key, given)
        clean[key] = tuple(None if is_missing(value) else value for value in values)
    return clean


def _read_list(name: str, key: Hashable, given: Any) -> tuple[Any, ...]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"{name}[{key!r}] must be a list of values, got {given!r}.")
    return tuple(given)
