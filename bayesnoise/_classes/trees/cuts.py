"""Choosing the questions that a tree may ask. The labels play no part.

A column's questions are either *declared* by the user or *found* from its values. A budget of
questions is shared equally among the columns to be found, as far as each has room. A column of
categories spends its share on its commonest values. An ordered one spends it on thresholds near
its quantiles, and on one question of whether the value is present, if some are missing.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Bools, Floats, Ints
from bayesnoise._classes.questions import IS_PRESENT, Question, midpoints, single_precision_twin
from bayesnoise._inputs.parsing import MISSING, category_text
from bayesnoise._inputs.table import Field, Table

Cuts = int | Mapping[Hashable, int | Sequence[Any]]
Categories = Mapping[Hashable, Sequence[Any]]


def choose_questions(
    table: Table, cuts: Cuts, categories: Categories
) -> tuple[tuple[Question, ...], list[Hashable]]:
    """Return the questions, column by column, and the columns whose values had a say in them."""
    fields = table.schema.fields
    by_column = cuts if isinstance(cuts, Mapping) else {}
    keys = [field.key for field in fields]
    absent = [key for key in (*by_column, *categories) if key not in keys]
    if absent:
        raise ValueError(f"X has no usable column {some(absent)}. It has {some(keys)}.")

    chosen: dict[int, list[Question]] = {}
    to_find: list[_Values] = []
    for column, field in enumerate(fields):
        given = by_column.get(field.key, 0)
        if field.key in categories:
            chosen[column] = _declared_categories(column, field, categories[field.key])
        elif not isinstance(given, int):
            chosen[column] = _declared_thresholds(column, field, given)
        elif given or isinstance(cuts, int):
            to_find.append(_Values(column, field, table.columns[column]))

    room = np.array([values.room for values in to_find], int)
    if isinstance(cuts, int):
        declared = sum(map(len, chosen.values()))
        shares = _share_out(cuts - declared, room)
    else:
        wanted = np.array([by_column[values.field.key] for values in to_find], int)
        shares = np.minimum(room, wanted)
    for values, share in zip(to_find, shares.tolist(), strict=True):
        chosen[values.column] = values.questions(share)

    questions = tuple(question for column in sorted(chosen) for question in chosen[column])
    return questions, [values.field.key for values in to_find]


def answer_all(questions: Sequence[Question], table: Table) -> Bools:
    """Return a line of answers for question 0, which are all yes, and then for each of these."""
    answers = np.ones((len(questions) + 1, len(table)), bool)
    for line, question in zip(answers[1:], questions, strict=True):
        line[:] = question.ask(table.columns[question.column])
    return answers


class _Values:
    """The distinct values of a column, and the `room` for different questions among them."""

    def __init__(self, column: int, field: Field, cells: NDArray[Any]) -> None:
        self.column = column
        self.field = field
        present = cells if field.kind == "category" else cells[~np.isnan(cells)]
        self.values, self.sizes = np.unique(present, return_counts=True)
        self.has_missing = 0 < len(present) < len(cells)
        if field.kind == "category" and len(self.values) > 2:
            self.room = len(self.values)
        else:
            gaps = max(len(self.values) - 1, 0)
            self.room = gaps + self.has_missing

    def questions(self, count: int) -> list[Question]:
        if not count:
            return []
        if self.field.kind == "category":
            return self._categories(count)
        if self.has_missing and (count > 1 or self.room == 1):
            return [*self._thresholds(count - 1), Question(self.column, self.field, IS_PRESENT)]
        return self._thresholds(count)

    def _categories(self, count: int) -> list[Question]:
        # Of two categories ask for the rarer, so that an unseen one goes with the commoner.
        order = np.argsort(self.sizes if self.room == 1 else -self.sizes, kind="stable")
        codes = sorted(self.values[order[:count]].tolist())
        return [Question(self.column, self.field, code) for code in codes]

    def _thresholds(self, count: int) -> list[Question]:
        after = _quantiles(self.sizes, count)
        below = self.values[after]
        above = self.values[after + 1]
        thresholds = midpoints(below, above).tolist()
        gaps = zip(below.tolist(), above.tolist(), strict=True)
        # A missing number goes with the larger side.
        yes_is_larger = (2 * np.cumsum(self.sizes)[after] > self.sizes.sum()).tolist()
        kind = Question if self.has_missing else _CompleteQuestion
        return [
            kind(self.column, self.field, threshold, missing, gap)
            for threshold, missing, gap in zip(thresholds, yes_is_larger, gaps, strict=True)
        ]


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
    while True:
        left = budget - shares.sum()
        wanting = np.flatnonzero(shares < room)
        if left <= 0 or not len(wanting):
            return shares
        least_room = (room - shares)[wanting].min()
        step = max(1, min(left // len(wanting), least_room))
        shares[wanting[:left]] += step  # The last few cuts go to the first columns.


def _quantiles(sizes: Ints, count: int) -> Ints:
    """Return after which of the distinct values to cut, for `count` + 1 bins of similar size."""
    bins = count + 1
    if bins == len(sizes):
        return np.arange(count)
    # A value that would fill several bins, like the zeros of a sparse column, counts as one. The
    # size of a bin is the least of what is left for each after setting the largest values aside.
    largest = np.sort(sizes)[::-1][:bins]
    rows_left = sizes.sum() - np.cumsum(largest) + largest
    bins_left = np.arange(bins, 0, -1)
    bin_size = (rows_left / bins_left).min()
    up_to: Floats = np.cumsum(np.minimum(sizes, bin_size))

    ranks = np.arange(count)
    goals = (ranks + 1) * up_to[-1] / bins
    nearest = np.searchsorted((up_to[:-1] + up_to[1:]) / 2, goals)
    # Cuts that fell on one place move up to the next ones, and leave room for those that follow.
    skipped = np.maximum.accumulate(nearest - ranks)
    return np.minimum(skipped, len(sizes) - bins) + ranks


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
    thresholds = np.unique(values).tolist()
    if len(finite) < len(cuts):
        thresholds.append(IS_PRESENT)
    # With itself as the gap, a declared threshold prints in full.
    return [_DeclaredQuestion(column, field, t, gap=(t, t)) for t in thresholds]
