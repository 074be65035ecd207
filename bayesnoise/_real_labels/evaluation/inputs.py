"""Predictions, verdicts, systems and metrics as users bring them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from bayesnoise._base.checks import check_choice, some
from bayesnoise._base.numerics import frozen
from bayesnoise._base.types import Ints, LabelsLike, TableLike
from bayesnoise._inputs.cells import as_array, is_frame, is_sparse
from bayesnoise._inputs.classes import MISSING, label_vector, read_classes, whole_as_integers
from bayesnoise._inputs.frames import column_names, split_columns
from bayesnoise._inputs.markers import suspected_marker
from bayesnoise._inputs.rows import row_names
from bayesnoise._real_labels.evaluation import metrics
from bayesnoise._real_labels.evaluation.metrics import Metric, MetricFunction

# The calibration is cubic in models and in systems, and each draw keeps counts for every model and
# class. At these limits a fit takes seconds, and the counts take under a gigabyte.
MAX_MODELS = 1_000
MAX_SYSTEMS = 500
MAX_CLASSES = 100
MAX_PAIRS = 1_000
MAX_COUNTS = 20_000
MAX_CELLS = 10**8

# Two models differ in coding if each gives this share of the rows values that the other never does.
_FOREIGN_SHARE = 0.05
_FOREIGN_ROWS = 5
# Words that name a pass or a positive, in lower case.
_POSITIVE_WORDS = ("1", "true", "yes", "y", "pass", "passed", "correct", "positive", "pos")


class Table:
    """The cells of a table with a column for each model or judge, before they are read as classes.

    `argument` and `noun` are how messages refer to the table and to a column.
    """

    def __init__(self, argument: str, noun: str, table: TableLike) -> None:
        self.argument = argument
        self.noun = noun
        if is_sparse(table):
            raise TypeError(f"{argument} is sparse, where a gap reads as 0. Pass .toarray().")
        self.rows = _frame_of(argument, table) if isinstance(table, Mapping) else table
        self.cells, self.names = _cells_and_names(argument, noun, self.rows)
        self.names = self.names.rename(noun)

    def check_length(self, name: str, length: int) -> None:
        """Refuse another input, with so many rows, that cannot belong to this table."""
        height, width = self.cells.shape
        if length == height:
            return
        if length == width:
            raise ValueError(
                f"{self.argument} looks transposed: its shape is {self.cells.shape}, and {name} "
                f"has {length:,} rows. It needs a column for each {self.noun}: pass "
                f"{self.argument}.T."
            )
        raise ValueError(
            f"The lengths differ: {self.argument} has {height:,} rows and {name} has {length:,}."
        )

    def read(
        self, classes: ArrayLike | None, missing: Any, *, rows_are_confirmed: bool
    ) -> tuple[NDArray[Any], Ints]:
        """Return the classes and the codes. Without `classes`, also refuse what is not labels."""
        height, width = self.cells.shape
        # With nothing else to show which axis is which, no one has twice as many models as rows.
        if not rows_are_confirmed and classes is None and width > max(2 * height, 10):
            raise ValueError(
                f"{self.argument} looks transposed: it has {height:,} rows and {width:,} columns, "
                f"and needs a column for each {self.noun}. Pass {self.argument}.T or, if it is the "
                "right way round, list the classes in classes=."
            )
        check_limit(f"{self.argument} has", width, f"{self.noun}s", MAX_MODELS)
        check_limit(f"{self.argument} has", height * width, "cells", MAX_CELLS)
        self._refuse_probabilities(classes)
        known, codes = read_classes(self.argument, self.cells, classes, missing=missing)
        check_limit(f"{self.argument} has", len(known), "classes", MAX_CLASSES)
        if (silent := np.all(codes == MISSING, axis=0)).any():
            raise ValueError(
                f"In {self.argument}, the {self.noun}s {some(self.names[silent])} have only "
                "missing values. Drop those columns."
            )
        if classes is None:
            known = whole_as_integers(known)
            self._refuse_markers(known)
            self._refuse_mixed_codings(known, codes)
        return known, frozen(codes.astype(np.int16))

    def _refuse_probabilities(self, classes: ArrayLike | None) -> None:
        cells = self.cells.ravel()
        if cells.dtype == object:
            cells = np.array([cell for cell in pd.unique(cells) if isinstance(cell, float)])
        if cells.dtype.kind != "f":
            return
        fractions = pd.unique(cells[np.isfinite(cells) & (cells != np.round(cells))])
        listed = set() if classes is None else set(np.ravel(classes).tolist())
        if odd := [value for value in fractions[: MAX_CLASSES + 1] if value not in listed]:
            raise ValueError(
                f"{self.argument} holds probabilities or scores, such as {some(odd, 3)}, where it "
                "needs a class for each row. Pass what predict returns, or apply a threshold. If "
                "these are classes, list them in classes=."
            )

    def _refuse_markers(self, classes: NDArray[Any]) -> None:
        marker = suspected_marker(classes.tolist())
        if marker and marker.is_clear:
            raise ValueError(
                f"{self.argument} has the values {some(classes)}, of which {marker.value!r} looks "
                f"like a marker of gaps. If it is, pass missing={marker.value!r}. If it is a "
                "class, list the classes in classes=."
            )

    def _refuse_mixed_codings(self, classes: NDArray[Any], codes: Ints) -> None:
        usage = np.array([np.mean(codes == k, axis=0) for k in range(len(classes))]).T
        is_used = usage > 0
        if is_used.all(axis=1).any():
            return
        # A constant column has no coding to speak of.
        varies = is_used.sum(axis=1) > 1
        least = max(_FOREIGN_SHARE, _FOREIGN_ROWS / len(codes))
        is_foreign = (usage @ ~is_used.T >= least) & varies[:, None]
        for first, second in np.argwhere(is_foreign & is_foreign.T)[:1]:
            raise ValueError(
                f"In {self.argument}, the coding differs between {self.noun}s: "
                f"{some(self.names[[first]])} gives {some(classes[is_used[first]])}, and "
                f"{some(self.names[[second]])} gives {some(classes[is_used[second]])}. Use one "
                "coding for all, or list the classes in classes=."
            )


def _frame_of(argument: str, columns: Mapping[Any, Any]) -> pd.DataFrame:
    """Pair a dict's columns by position, where pandas would align their indexes in silence."""
    vectors = {name: label_vector(values, argument) for name, values in columns.items()}
    lengths = {len(vector) for vector in vectors.values()}
    if len(lengths) > 1:
        raise ValueError(f"The columns of {argument} differ in length: {some(sorted(lengths))}.")
    named = {f"{argument}[{name!r}]": values for name, values in columns.items()}
    return pd.DataFrame(vectors, row_names(max(lengths, default=0), **named))


def _cells_and_names(argument: str, noun: str, table: TableLike) -> tuple[NDArray[Any], pd.Index]:
    if is_frame(table):
        names = pd.Index(list(column_names(table, argument) or ()), tupleize_cols=False)
        columns = [column.values for column in split_columns(table)[1]] if len(names) else []
        # NumPy would turn numbers into text beside a column of words.
        is_numeric = all(column.dtype.kind in "biuf" for column in columns)
        cells = np.array(columns, None if is_numeric else object).T
    else:
        cells = as_array(argument, table)
        if cells.ndim == 1:
            cells = cells[:, None]
        name = getattr(table, "name", None)
        names = pd.RangeIndex(cells.shape[-1] if cells.ndim else 0)
        if isinstance(name, str) and name and len(names) == 1:
            names = pd.Index([name])
    if 0 in cells.shape:
        raise ValueError(f"{argument} is empty: it has shape {cells.shape}.")
    if cells.ndim != 2:
        raise ValueError(
            f"{argument} must be rows by {noun}s, but has shape {cells.shape}. If it holds "
            "probabilities of the classes, take the likeliest class of each."
        )
    return cells, names


def check_limit(subject: str, size: int, things: str, limit: int) -> None:
    """Refuse a size past its limit."""
    if size > limit:
        raise ValueError(f"{subject} {size:,} {things}, and the limit is {limit:,}. Use fewer.")


def check_two_classes(argument: str, classes: NDArray[Any]) -> NDArray[Any]:
    """Return at least two classes. A lone 0, 1, False or True implies the other."""
    if len(classes) > 1:
        return classes
    if classes.dtype.kind in "biuf" and classes[0] in (0, 1):
        return np.array([0, 1], classes.dtype)
    raise ValueError(f"{argument} has only one class, {some(classes)}. List them all in classes=.")


def read_systems(groups: LabelsLike) -> tuple[pd.Index, Ints]:
    """Return the systems' names in sorted order, and each row's position among them."""
    # These are names and not labels: the systems "3.1" and "3.10" differ.
    codes, names = pd.factorize(label_vector(groups, "groups"), sort=True)
    if (gaps := np.flatnonzero(codes == MISSING)).size:
        raise ValueError(
            f"groups is missing at the positions {some(gaps)}. Name each row's system."
        )
    check_limit("groups names", len(names), "systems", MAX_SYSTEMS)
    return pd.Index(names, name="system"), codes


def read_positive(positive: Any, classes: NDArray[Any], meaning: str) -> int:
    """Return the code of the class that the user named, or that is plainly the positive one."""
    if np.ndim(positive):
        raise TypeError(f"positive must be one class, not {positive!r}. Merge the classes first.")
    if positive is not None:
        code = read_classes("positive", np.array([positive], object), classes)[1][0]
        if code != MISSING:
            return int(code)
    words = [str(label).strip().casefold().removesuffix(".0") for label in classes.tolist()]
    plain = [code for code, word in enumerate(words) if word in _POSITIVE_WORDS]
    # Among 1 and 2, either may be the positive one.
    if len(classes) == 2 and len(plain) == 1 and "2" not in words:
        return plain[0]
    raise ValueError(
        f"Which of the classes {some(classes)} is {meaning}? Name it, as in "
        f"positive={some(classes[-1:])}."
    )


def read_metric(
    metric: str | MetricFunction, positive: Any, classes: NDArray[Any], predictions: Ints
) -> Metric:
    """Return the metric, after checking that its counts for all the models fit in memory."""
    counts = predictions.shape[1] * len(classes)
    is_one_class = isinstance(metric, str) and metric in metrics.ONE_CLASS
    if positive is not None and not is_one_class:
        raise ValueError(f"positive= goes only with the metrics {some(metrics.ONE_CLASS)}.")
    if callable(metric):
        check_limit("A function needs", counts * len(classes), "confusion cells", MAX_COUNTS)
        if np.any(predictions == MISSING):
            raise ValueError(
                "predictions has missing values, which a function cannot count as wrong. Fill them "
                "in, or use one of the named metrics, which do."
            )
        own = Metric(metrics.name_of(metric), classes, function=metric)
        _ = own.higher_is_better  # Calls the function, so that a wrong one fails here.
        return own

    name = check_choice("metric", metric, metrics.NAMES)
    check_limit("predictions has", counts, "pairs of a model and a class", MAX_COUNTS)
    if not is_one_class:
        return Metric(name, classes)
    if positive is None and len(classes) > 2:
        return Metric(f"{name}_macro", classes)
    return Metric(name, classes, read_positive(positive, classes, f"the one to give {name} for"))


def check_rows_for_average(metric: Metric, rows: int) -> None:
    """Refuse a mean precision or F1 on new rows, if the classes are too small to estimate it.

    Each class's ratio is biased by about classes / rows, which averaging does not remove, while
    the interval shrinks as 1 / sqrt(rows).
    """
    needed = len(metric.classes) ** 2 // 2
    if metric.name in ("precision_macro", "f1_macro") and not metric.function and rows < needed:
        raise ValueError(
            f"The {metric.title} of {len(metric.classes)} classes on new rows needs at least "
            f"{needed:,} rows, and there are {rows:,}. Use target='table', or balanced_accuracy."
        )
