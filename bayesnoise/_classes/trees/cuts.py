"""Choosing the questions that a tree may ask. The labels play no part."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.questions import Question, midpoints, single_precision_twin
from bayesnoise._inputs.parsing import MISSING, category_text
from bayesnoise._inputs.table import Field, Table

Cuts = int | Mapping[Hashable, int | Sequence[Any]]
Categories = Mapping[Hashable, Sequence[Any]]


def choose_questions(
    table: Table, cuts: Cuts, categories: Categories
) -> tuple[tuple[Question, ...], list[Hashable]]:
    """Return the questions, column by column, and the columns whose values had a say in them."""
    fields, by_column = table.schema.fields, cuts if isinstance(cuts, Mapping) else {}
    if absent := [key for key in (*by_column, *categories) if key not in {f.key for f in fields}]:
        raise ValueError(
            f"X has no usable column {some(absent)}. It has {some(f.key for f in fields)}."
        )
    chosen: dict[int, list[Question]] = {}
    found: dict[int, _Values] = {}
    for column, field in enumerate(fields):
        if field.key in categories:
            chosen[column] = _declared_categories(column, field, categories[field.key])
        elif not isinstance(given := by_column.get(field.key, 0), int):
            chosen[column] = _declared_thresholds(column, field, given)
        elif given or isinstance(cuts, int):
            found[column] = _Values(column, field, table.columns[column])
    room = np.array([values.room for values in found.values()], int)
    if isinstance(cuts, int):
        shares = _share_out(cuts - sum(map(len, chosen.values())), room)
    else:
        shares = np.minimum(room, np.array([by_column[fields[j].key] for j in found], int))
    for (column, values), share in zip(found.items(), shares.tolist(), strict=True):
        chosen[column] = values.questions(share)
    questions = tuple(question for column in sorted(chosen) for question in chosen[column])
    return questions, [fields[column].key for column in found]


class _Values:
    """The distinct values of a column, and the `room` for different questions among them."""

    def __init__(self, column: int, field: Field, cells: NDArray[Any]) -> None:
        self.column, self.field = column, field
        present = cells if field.kind == "category" else cells[~np.isnan(cells)]
        self.values, self.sizes = np.unique(present, return_counts=True)
        self.has_missing = 0 < len(present) < len(cells)
        if field.kind == "category" and len(self.values) > 2:
            self.room = len(self.values)
        else:
            self.room = max(len(self.values) - 1, 0) + self.has_missing

    def questions(self, count: int) -> list[Question]:
        column, field = self.column, self.field
        if not count:
            return []
        if field.kind == "category":
            # Of two categories ask for the rarer, so that an unseen one goes with the commoner.
            order = np.argsort(self.sizes if self.room == 1 else -self.sizes, kind="stable")
            return [
                Question(column, field, code)
                for code in sorted(self.values[order[:count]].tolist())
            ]
        ask_presence = self.has_missing and (count > 1 or self.room == 1)
        after = _quantiles(self.sizes, count - ask_presence)
        low, high = self.values[after], self.values[after + 1]
        larger = 2 * np.cumsum(self.sizes)[after] > self.sizes.sum()
        kind = Question if self.has_missing else _CompleteQuestion
        cuts = zip(*(x.tolist() for x in (midpoints(low, high), larger, low, high)), strict=True)
        thresholds = [kind(column, field, cut, yes, (a, b)) for cut, yes, a, b in cuts]
        return thresholds + [Question(column, field, np.inf)] * ask_presence


class _CompleteQuestion(Question):
    """A question about a column that had no missing value, which prints no word about them."""

    def __str__(self) -> str:
        return str(Question(self.column, self.field, self.value, False, self.gap))


class _DeclaredQuestion(Question):
    """A threshold of the user's. A value that is the threshold in single precision lies on it."""

    def ask(self, values: Floats) -> Bools:
        return super().ask(values) | (values == single_precision_twin(self.value))


def _share_out(budget: int, room: Ints) -> Ints:
    """Give each column one cut, and the rest in equal shares as far as there is room."""
    shares = np.minimum(room, 1)
    while (left := budget - shares.sum()) > 0 and len(wanting := np.flatnonzero(shares < room)):
        step = max(1, min(left // len(wanting), (room - shares)[wanting].min()))
        shares[wanting[:left]] += step
    return shares


def _quantiles(sizes: Ints, count: int) -> Ints:
    """Return after which of the distinct values to cut, for `count` + 1 bins of similar size."""
    # A value that fills several bins, like the zeros of a sparse column, is given only one.
    largest = np.sort(sizes)[::-1][: count + 1]
    cap = ((sizes.sum() - np.cumsum(largest) + largest) / np.arange(count + 1, 0, -1)).min()
    below: Floats = np.cumsum(np.minimum(sizes, cap))
    ranks = np.arange(count)
    goals = (ranks + 1) * below[-1] / (count + 1)
    nearest = np.searchsorted((below[:-1] + below[1:]) / 2, goals)
    return np.minimum(np.maximum.accumulate(nearest - ranks), len(sizes) - 1 - count) + ranks


def _declared_categories(column: int, field: Field, names: Sequence[Any]) -> list[Question]:
    codes = {"": MISSING} | {text: code for code, text in enumerate(field.categories)}
    texts = dict.fromkeys(map(category_text, names))
    if field.kind != "category" or not texts.keys() <= codes.keys():
        raise ValueError(f"Column {field.key!r} was read without its declared categories.")
    return [Question(column, field, codes[text]) for text in texts]


def _declared_thresholds(column: int, field: Field, cuts: Sequence[Any]) -> list[Question]:
    finite = [cut for cut in cuts if cut is not None]
    try:
        values = field.convert(np.array(finite, dtype=object))
    except ValueError as error:
        raise ValueError(
            f"cuts[{field.key!r}] must hold finite {field.kind}s, but has {some(finite)}. "
            "Declare categories with categories=."
        ) from error
    if np.isnan(values).any():
        raise ValueError(f"cuts[{field.key!r}] holds NaN. Write None to ask if a value is present.")
    presence = [np.inf] * (len(finite) < len(cuts))
    # With itself as the gap, a declared threshold prints in full.
    thresholds = np.unique(values).tolist() + presence
    return [_DeclaredQuestion(column, field, t, gap=(t, t)) for t in thresholds]
