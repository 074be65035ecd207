"""The class of decision stumps, and its prior."""

from collections.abc import Hashable, Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.numerics import log, log_normalise
from bayesnoise._base.threads import run_tasks
from bayesnoise._base.types import LabelsLike, Seed, TableLike
from bayesnoise._classes.stumps.families import Family, category_families, threshold_families
from bayesnoise._classes.stumps.prepared import PreparedStumps
from bayesnoise._classes.stumps.tally import BoundedStumpTally, StumpTally
from bayesnoise._core.conditional import Prepared, prepare_once
from bayesnoise._core.tally import Tally
from bayesnoise._inputs.labels import Labels
from bayesnoise._inputs.parsing import infer_kind
from bayesnoise._inputs.table import Field, Table, read_table

# From this many rows on, sorting a column takes long enough to repay a thread.
_THREADED_ROWS = 20_000


@dataclass(frozen=True, eq=False, kw_only=True)
class Stumps:
    """Every rule of the form ``column <= threshold -> label``, with both labels.

    Sorting a column gives the errors m L_S(h) of equation (12) for all its thresholds, in
    O(m log m) time and O(m) memory.

    Parameters
    ----------
    bounds : pair, sequence of pairs or mapping, optional
        By default the thresholds are the midpoints between training values, and all stumps are
        equally likely. That prior has seen the rows, so it allows no certificate.

        With bounds, the prior draws a column uniformly, then a threshold uniformly between that
        column's bounds, and then the label. It is continuous and independent of the rows, and the
        result is still exact. Give one ``(low, high)`` for all columns, a pair for each, or a
        mapping from column to pair. In a mapping, a set or a list of strings declares categories.

    Notes
    -----
    A string or categorical column gets a question ``column is category`` for each category, and a
    category first seen at prediction answers no to all. Missing values go either way, as two
    separate stumps. Without bounds, in a column that had none in training, they answer no.

    Examples
    --------
    >>> import bayesnoise as bn
    >>> X, y = [[1.0], [2.0], [4.0], [5.0]], ["low", "low", "high", "high"]
    >>> bn.mdl(bn.Stumps().tally(X, y)).top(1)["hypothesis"].item()
    x[0] <= 3 -> low
    >>> post = bn.full_bayes(bn.Stumps(bounds=(0, 6)).tally(X, y))
    >>> post.vote([[2.5], [3.0]]).round(2).tolist()
    [0.67, 0.5]
    """

    bounds: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "bounds", deepcopy(self.bounds))

    def tally(self, X: TableLike, y: LabelsLike, *, rng: Seed = None) -> Tally:
        """Count every stump's errors on the rows `X` with labels `y`. `rng` is unused."""
        labels = Labels.read(y, X)
        stumps = self._list(read_table(X, self._declared()), labels)
        return stumps if self.bounds is None else BoundedStumpTally(stumps)

    def prepare(self, X: TableLike, classes: NDArray[Any]) -> Prepared:
        """Sort the columns of `X`, after which `given` takes O(m) time for each."""
        rows = read_table(X, self._declared())

        def build() -> Prepared:
            unlabelled = Labels(classes, np.zeros(len(rows), bool))
            stumps = self._list(rows, unlabelled)
            return PreparedStumps(stumps, continuous=self.bounds is not None)

        return prepare_once(self, rows, classes, build)

    def _declared(self) -> dict[Hashable, Sequence[Any] | None]:
        entries = self.bounds if isinstance(self.bounds, Mapping) else {}
        return {key: _declared_categories(entry) for key, entry in entries.items()}

    def _list(self, rows: Table, labels: Labels) -> StumpTally:
        """Return the tally of the stumps, or under bounds of the cells between training values."""
        declared = self._declared()
        work = partial(self._families, rows, labels, declared)
        columns = range(len(rows.columns))
        found = run_tasks(work, columns) if len(rows) >= _THREADED_ROWS else map(work, columns)
        by_column = [[family for family in group if len(family.errors)] for group in found]
        families = [family for group in by_column for family in group]
        if not families:
            raise ValueError(
                "No column of X has two different values, so there is no threshold. Give more "
                "rows, or declare bounds."
            )
        if self.bounds is None:
            remedy = "The thresholds lie between these rows' values. Declare Stumps(bounds=...)."
            return StumpTally(rows, labels, families, None, remedy=remedy)
        shares = [family.share() / len(group) for group in by_column for family in group]
        # A stump and its negation are equally likely.
        weights = np.repeat(np.concatenate(shares), 2)
        log_prior = log_normalise(log(weights))
        return StumpTally(rows, labels, families, log_prior, **_independence(rows, declared))

    def _families(
        self, rows: Table, labels: Labels, declared: Mapping[Hashable, Any], column: int
    ) -> list[Family]:
        field = rows.schema.fields[column]
        values = rows.columns[column]
        if field.kind == "category":
            known = field.key in declared
            return category_families(column, field, values, labels.bits, declared=known)
        bounds = None if self.bounds is None else self._range(field, rows.schema.width)
        return threshold_families(column, field, values, labels.bits, bounds)

    def _range(self, field: Field, width: int) -> tuple[float, float]:
        if isinstance(self.bounds, Mapping):
            pair = self.bounds.get(field.key, (0, 1) if field.kind == "flag" else None)
            if pair is None:
                raise ValueError(f"bounds has no (low, high) for the column {field.key!r}.")
        else:
            pairs = np.array(self.bounds, dtype=object)
            if pairs.shape not in ((2,), (width, 2)):
                raise ValueError(
                    f"bounds must be one (low, high), or a pair for each of the {width} columns; "
                    f"got shape {pairs.shape}."
                )
            pair = pairs if pairs.ndim == 1 else pairs[field.position]
        try:
            low, high = field.convert(np.array(list(pair), dtype=object)).tolist()
        except (TypeError, ValueError):
            low = high = np.nan
        if not 0 < high - low < np.inf:
            raise ValueError(
                f"bounds for the column {field.key!r} must be finite with low < high; got {pair!r}."
            )
        return low, high


def _declared_categories(entry: Any) -> Sequence[Any] | None:
    """Return the categories that an entry of `bounds` declares, or None if it is a range."""
    if isinstance(entry, Set):
        return sorted(entry, key=str)
    cells = np.array(entry, dtype=object).ravel()
    is_text = any(isinstance(cell, str) for cell in cells)
    if is_text and infer_kind("bounds", cells) != "date":
        return cells.tolist()
    return None


def _independence(rows: Table, declared: Mapping[Hashable, Any]) -> dict[str, Any]:
    """Return whether a bounded prior has seen the rows, which it has if it found categories."""
    schema = rows.schema
    settled = {f.key for f in schema.fields if f.kind != "category" or f.key in declared}
    keys = schema.names or range(schema.width)
    found = [key for key in keys if key not in settled]
    if found:
        return {
            "remedy": f"The categories of {some(found)} were found in these rows. Declare them "
            "in bounds, or drop those columns."
        }
    return {"independence": "fixed"}
