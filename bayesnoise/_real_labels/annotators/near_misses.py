"""Tables that can be read as annotators' labels, but hold something else.

Each check looks for a pattern that annotators of the same rows would hardly ever produce. None of
them repairs the table: the message names the likely cause, and the call that mends it.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesnoise._base.checks import some
from bayesnoise._base.types import Floats, Ints
from bayesnoise._base.warnings import warn
from bayesnoise._inputs.markers import suspected_marker
from bayesnoise._inputs.spelling import plain_value

LONG_FORM = ("task", "worker", "label")

# In fewer rows than this, any pattern could be chance.
_FEWEST_ROWS = 20
# So many classes are common, even if some are rare enough to have one annotator each.
_FEW_CLASSES = 20
# An annotator may give this many odd labels by accident.
_FEW_LABELS = 5
# The agreement of annotators of two classes who are right two times in three.
_WEAK_KAPPA = 0.1
# A few workers may have done a task twice, so only this share of the lines need be distinct.
_DISTINCT_LINES = 0.9
# Two annotators agree more often than this, and the numbers of tasks and workers less often.
_CHANCE_MATCHES = 0.2
# Shares that were rounded still add up to 1 within this.
_ROUNDING = 0.02
# A few changes of mind do no harm. Tags put several lines on more than this share of the visits,
_TAGGED_VISITS = 0.05
# and this share of those visits repeat no label.
_NEVER_REPEATED = 0.95
_TAG_SEPARATOR = re.compile(r"\s*[,;|]\s*")


@dataclass(frozen=True, eq=False)
class Cells:
    """The filled cells of a table: for each, its positions in `index`, `names` and `values`."""

    name: str  # How messages refer to the table.
    row: Ints
    annotator: Ints
    value: Ints
    index: pd.Index
    names: pd.Index
    values: NDArray[Any]

    @property
    def is_full(self) -> bool:
        """Whether there are as many cells as a wide table without gaps has."""
        return len(self.row) == len(self.index) * len(self.names)

    def with_numerals_read(self) -> Cells:
        """Return the cells with a number and its text as one value."""
        plain = np.fromiter(map(plain_value, self.values), dtype=object)
        positions, distinct = pd.factorize(plain)
        return replace(self, value=positions[self.value], values=distinct)

    def vocabularies(self) -> tuple[Ints, Ints]:
        """Return the distinct pairs of an annotator and a value that it gave."""
        pairs = np.unique(self.annotator * len(self.values) + self.value)
        return np.divmod(pairs, len(self.values))


def check_not_long_form(cells: Cells) -> None:
    """Refuse a wide table in which two columns number the lines, as tasks and workers do."""
    n_rows = len(cells.index)
    if n_rows < _FEWEST_ROWS or len(cells.names) < len(LONG_FORM):
        return
    annotator, _ = cells.vocabularies()
    sizes = np.bincount(annotator, minlength=len(cells.names))
    filled = np.bincount(cells.annotator, minlength=len(cells.names))
    keys = np.flatnonzero((filled == n_rows) & (sizes > 1) & (sizes < n_rows))
    # Annotators use about as many classes as each other, but tasks outnumber classes.
    if len(keys) < 2 or sizes[keys].max() < 3 * sizes[sizes > 1].min():
        return
    task = keys[sizes[keys].argmax()]
    tasks = cells.value[cells.annotator == task]
    enough_pairs = _DISTINCT_LINES * n_rows
    could_be_worker = (keys != task) & (sizes[keys] * sizes[task] >= enough_pairs)
    for worker in keys[could_be_worker]:
        workers = cells.value[cells.annotator == worker]
        n_pairs = len(np.unique(tasks * len(cells.values) + workers))
        if n_pairs >= enough_pairs and np.mean(tasks == workers) < _CHANCE_MATCHES:
            raise ValueError(
                f"{cells.name} looks like the long form, with a line for each label: the columns "
                f"{some(cells.names[[task, worker]])} tell its lines apart. Pass a frame with the "
                f"columns named {some(LONG_FORM)}. If the columns are annotators, list the "
                "classes in classes=."
            )


def check_values_are_classes(cells: Cells) -> None:
    """Refuse names, scores and free text: they give many values that no two annotators share."""
    if len(cells.values) <= _FEW_CLASSES:
        return
    if cells.values.dtype == object:
        cells = cells.with_numerals_read()
    size = len(cells.values)
    annotator, value = cells.vocabularies()
    is_unshared = np.bincount(value, minlength=size) == 1
    if is_unshared.sum() > max(_FEW_CLASSES, size / 2):
        source = np.bincount(annotator[is_unshared[value]]).argmax()
        raise ValueError(
            f"{cells.name} has {size:,} distinct values, most of which only one annotator uses, "
            f"such as {some(cells.names[[source]])}: {some(cells.values[is_unshared], 4)}. They "
            "look like names, scores or free text. Keep only columns of class labels, or name the "
            f"long form's columns {some(LONG_FORM)}. If they are classes, list them in classes=."
        )


def check_no_header(cells: Cells) -> None:
    """Refuse a first row that holds the only values that occur once: the annotators' names."""
    if len(cells.index) < _FEWEST_ROWS or len(cells.names) < 2:
        return
    occurs_once = np.bincount(cells.value)[cells.value] == 1
    is_first = cells.row == 0
    if is_first.sum() == len(cells.names) and np.array_equal(occurs_once, is_first):
        raise ValueError(
            f"The first row of {cells.name} looks like a header: "
            f"{some(cells.values[cells.value[is_first]], 4)} occur nowhere else. Read the file "
            "with that row as its header. If these are classes, list all in classes=."
        )


def check_not_counts(cells: Cells) -> None:
    """Refuse a column for each class, whose cells are votes or shares with a fixed total."""
    is_numeric = cells.values.dtype.kind in "biuf"
    if not is_numeric or len(cells.index) < _FEWEST_ROWS or len(cells.values) < 2:
        return
    numbers = cells.values.astype(float)[cells.value]
    if numbers.min() < 0 or not np.isfinite(numbers.max()) or len(cells.names) < 2:
        return
    totals = np.bincount(cells.row, numbers, len(cells.index))
    advice = (
        "Give a column for each annotator, or the long form with a line for each vote. If the "
        "columns are annotators, list the classes in classes=."
    )
    if np.allclose(totals, totals[0], rtol=_ROUNDING):
        raise ValueError(
            f"Every row of {cells.name} adds up to {totals[0]:.3g}, so it looks like counts or "
            f"shares of votes, with a column for each class. {advice}"
        )
    if cells.is_full and numbers.min() == 0 and numbers.max() > 1:
        means = np.bincount(cells.annotator, numbers) / len(cells.index)
        own_variances = np.sum((numbers - means[cells.annotator]) ** 2) / len(cells.index)
        # Annotators rise and fall together, so their total varies more than its parts do.
        if totals.var() < own_variances / 2:
            warn(
                f"Where one column of {cells.name} is high the others are low, so it looks like "
                f"counts of votes, with a column for each class. {advice}"
            )


def check_for_gap_marker(cells: Cells, has_gaps: bool) -> None:
    """Refuse a value that can only be a marker of gaps, and warn of one that may be."""
    values = cells.values.tolist()
    marker = suspected_marker(values)
    if marker is None:
        return
    is_clear = marker.is_clear
    if set(values) == {-1, 0, 1}:
        # This may be a scale, unless most cells are -1. It is one if gaps are marked otherwise.
        is_clear = bool(np.mean(cells.value == values.index(-1)) > 0.5)
        if has_gaps and not is_clear:
            return
    message = (
        f"{cells.name} has the values {some(values)}, of which {marker.value!r} looks like a "
        f"marker of gaps. If it is, pass missing={marker.value!r}. If it is a class, list the "
        "classes in classes=."
    )
    if is_clear:
        raise ValueError(message)
    warn(message)


def check_no_joined_tags(cells: Cells) -> None:
    """Warn of a class such as "cat; dog", which is a list of other classes."""
    texts = {value for value in cells.values.tolist() if isinstance(value, str)}
    parts = {text: set(_TAG_SEPARATOR.split(text)) for text in texts}
    if joined := sorted(text for text in texts if len(parts[text]) > 1 and parts[text] <= texts):
        warn(
            f"{cells.name} has cells with several labels, such as {some(joined, 3)}, and each such "
            "list counts as a class. A row has one true class: for tags, make a table of yes and "
            "no for each tag. If these are classes, list all in classes=."
        )


def check_one_label_a_task(cells: Cells) -> None:
    """Refuse lines that are tags. A worker who does a task again often repeats the label."""
    visit = cells.row * len(cells.names) + cells.annotator
    _, visit, lines = np.unique(visit, return_inverse=True, return_counts=True)
    has_several = lines > 1
    if has_several.sum() < max(2 * _FEW_LABELS, _TAGGED_VISITS * len(lines)):
        return
    distinct = np.unique(visit * len(cells.values) + cells.value)
    n_labels = np.bincount(distinct // len(cells.values))
    never_repeats = n_labels == lines
    if never_repeats[has_several].mean() > _NEVER_REPEATED:
        tasks = np.unique(cells.row[has_several[visit]])
        raise ValueError(
            f"In {cells.name}, workers give one task several different labels, as with tags: see "
            f"the tasks {some(cells.index[tasks], 3)}. A task has one true class. For tags, make a "
            "table of yes and no for each tag. If later lines correct earlier ones, pass "
            f'{cells.name}.drop_duplicates(["task", "worker"], keep="last").'
        )


def check_shared_coding(cells: Cells, usage: Floats) -> None:
    """Warn of an annotator with a coding of its own. `usage` counts annotators by classes."""
    is_unshared = np.count_nonzero(usage, axis=0) == 1
    own = usage[:, is_unshared].sum(axis=1)
    # A keyword rule gives one class only, and may be the only rule for it.
    is_rule = np.count_nonzero(usage, axis=1) == 1
    is_odd = (own >= _FEW_LABELS) & (own > usage.sum(axis=1) / 3) & ~is_rule
    if is_odd.any():
        odd_values = cells.values[is_unshared & usage[is_odd].any(axis=0)]
        warn(
            f"In {cells.name}, the annotators {some(cells.names[is_odd], 3)} often give values "
            f"that no one else gives: {some(odd_values, 4)}. Use one coding for all, and drop "
            "columns that are not labels. If these are classes, list all in classes=."
        )


def check_not_transposed(cells: Cells) -> None:
    """Warn of far more columns than rows, if the labels agree by column and not by row."""
    n_rows = len(cells.index)
    n_annotators = np.count_nonzero(np.bincount(cells.annotator))
    if n_annotators < max(2 * n_rows, _FEWEST_ROWS):
        return
    by_row = _kappa(cells.row, cells.value)
    by_annotator = _kappa(cells.annotator, cells.value)
    if by_annotator > _WEAK_KAPPA and by_row < by_annotator / 3:
        warn(
            f"{cells.name} looks transposed: it has {n_rows:,} rows and {n_annotators:,} "
            "annotators, and each annotator's labels agree far more than each row's do. If it is "
            f"annotators by rows, pass {cells.name}.T. If not, pass the long form to silence this."
        )


def _kappa(group: Ints, value: Ints) -> float:
    """Return Fleiss's kappa: how much more often than by chance two cells of a group agree."""
    sizes = np.bincount(group)
    _, alike = np.unique(group * (value.max() + 1) + value, return_counts=True)
    pairs = sizes @ (sizes - 1)
    if pairs == 0:
        return 0.0
    agreement = alike @ (alike - 1) / pairs
    shares = np.bincount(value) / len(value)
    chance = shares @ shares
    return float((agreement - chance) / (1 - chance)) if chance < 1 else 0.0
